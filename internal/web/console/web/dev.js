// The buttons of `tidemark dev`.

import { h } from './dom.js';
import { number } from './format.js';
import { badge } from './parts.js';

const tones = { running: 'good', frozen: 'warning', stopped: 'critical' };

const buttons = [
  ['stop', 'Stop', 'Hand over its leaderships, then stop'],
  ['kill', 'Kill', 'End it at once, as kill -9 would'],
  ['freeze', 'Freeze', 'Make it go silent'],
  ['start', 'Start', 'Bring it back'],
];

let complaint = '';

/**
 * @param {string} action
 * @param {string} [node]
 */
export async function press(action, node = '') {
  try {
    const response = await fetch(`api/dev?${new URLSearchParams({ action, node })}`, { method: 'POST' });
    complaint = await response.text();
  } catch (error) {
    complaint = error.message;
  }
}

/**
 * @param {{nodes: {id: number, state: string}[], traffic: boolean, acknowledged: number, read: number, readAgain: number, failed: number}} dev
 * @returns {Element}
 */
export function devBar({ nodes, traffic, acknowledged, read, readAgain, failed }) {
  return h('section.dev', { 'aria-label': 'Try a failover' },
    h('div.unit',
      h('button.primary', { 'data-action': traffic ? 'traffic-off' : 'traffic-on' }, traffic ? 'Pause traffic' : 'Send traffic'),
      h('span.quiet', { id: 'traffic' }, acknowledged > 0 || traffic
        ? `${number(acknowledged)} acknowledged, ${number(read)} read, ${readAgain > 0 ? `${number(readAgain)} read again, ` : ''}${number(failed)} failed`
        : 'Then kill a node, and watch.')),
    nodes.map(nodeControls),
    complaint && h('p.problem', { role: 'alert' }, complaint));
}

/**
 * @param {{id: number, state: string}} node
 * @returns {Element}
 */
function nodeControls({ id, state }) {
  const possible = { running: ['stop', 'kill', 'freeze'], frozen: ['kill', 'start'], stopped: ['start'] }[state];
  return h('div.unit', { role: 'group', 'aria-label': `Node ${id}` },
    badge(tones[state], `Node ${id} ${state}`),
    // aria-disabled, unlike disabled, lets a button keep the focus after it was pressed.
    h('span.buttons', buttons.map(([action, label, title]) =>
      h('button', possible.includes(action) ? { 'data-action': action, 'data-node': id, title } : { 'aria-disabled': 'true', title }, label))));
}
