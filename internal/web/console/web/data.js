// A record's bytes as text, JSON or hex.

import { h } from './dom.js';

/** @typedef {import('./dom.js').Child} Child */

/** JSON that is longer is indented, but not coloured. */
const colouredLength = 64 * 1024;
const maxMarks = 200;

/** @type {(base64: string) => Uint8Array} */
export function fromBase64(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
}

/** @type {(data: Uint8Array) => string} */
export const asText = (data) => new TextDecoder('utf-8', { ignoreBOM: true }).decode(data);

/** @type {(data: Uint8Array) => string} */
export const asHex = (data) => Array.from(data, (byte) => byte.toString(16).padStart(2, '0')).join(' ');

/** @type {(text: string) => boolean} */
export const isBinary = (text) => /[\0-\x08\ufffd]/.test(text); // eslint-disable-line no-control-regex

/** @type {(text: string) => boolean} */
export function isJSON(text) {
  try {
    return typeof JSON.parse(text) === 'object';
  } catch {
    return false;
  }
}

/** @type {(data: Uint8Array) => string} */
export function hexDump(data) {
  return Array.from({ length: Math.ceil(data.length / 16) }, (_, i) => {
    const line = data.subarray(16 * i, 16 * i + 16);
    const letters = Array.from(line, (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : '·')).join('');
    return `${(16 * i).toString(16).padStart(6, '0')}  ${asHex(line).padEnd(47)}  ${letters}`;
  }).join('\n');
}

/**
 * @param {string} text
 * @param {string} [wanted] is marked wherever it stands, in any case
 * @returns {Child}
 */
export function marked(text, wanted) {
  if (!wanted) return text;
  const pieces = text.split(new RegExp(`(${wanted.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')})`, 'iu'));
  return [pieces.slice(0, 2 * maxMarks).map((piece, i) => (i % 2 ? h('mark', piece) : piece)), pieces.slice(2 * maxMarks).join('')];
}

/**
 * Indents JSON by its tokens, since parsing it would round large numbers.
 * @param {string} text
 * @param {string} wanted
 * @param {(condition: string) => string} linkTo a search for records with a field's value
 * @returns {Child}
 */
export function indented(text, wanted, linkTo) {
  const tokens = text.match(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g) ?? [];
  const coloured = text.length <= colouredLength;
  /** @type {string[]} the name that is open at each depth, or nothing in an array */
  const path = [];
  const newline = () => `\n${'  '.repeat(Math.min(path.length, 20))}`;
  const pieces = tokens.map((token, i) => {
    if (token === '{' || token === '[') path.push('');
    if (token === '}' || token === ']') path.pop();
    if ('{[,'.includes(token)) return token + newline();
    if ('}]'.includes(token)) return newline() + token;
    if (token === ':') return ': ';
    if (!coloured) return token;
    if (tokens[i + 1] !== ':') return h(token.startsWith('"') ? 'span.string' : 'span.literal', marked(token, wanted));
    path[path.length - 1] = /^"[\w-]+"$/.test(token) ? token.slice(1, -1) : token;
    const value = tokens[i + 2] ?? '{';
    const condition = !/^[{[]/.test(value) && value.length < 200 && path.length <= 16 && `${path.filter(Boolean).join('.')} = ${value}`;
    return h(condition ? 'a.name' : 'span.name', condition ? { href: linkTo(condition), tabindex: -1, title: `Find ${condition}` } : {}, marked(token, wanted));
  });
  return coloured ? pieces : marked(pieces.join(''), wanted);
}
