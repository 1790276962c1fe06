import { h } from '../dom.js';
import { badge, card, empty, facts, filter, heading, pager, table } from '../parts.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/** @type {(subject: string, version?: number) => Element} */
const subjectLink = (subject, version) => h('a', { href: link('subject', { subject, version }) }, subject);

/**
 * @param {object} page as subjects.go sends it
 * @returns {Child}
 */
export function subjects(page) {
  const rows = page.subjects.map((s) => [subjectLink(s.subject), s.type, s.level, s.version, s.id]);
  return [
    heading('Subjects', filter('Filter subjects')),
    card('', rows.length > 0 ? table(['Subject', 'Type', 'Compatibility', '#Latest version', '#Id'], rows) : empty('No subjects to show.')),
    pager(page, 'subject'),
  ];
}

/**
 * @param {string} label
 * @param {string} name the parameter that it sets
 * @param {number[]} versions
 * @param {number} chosen
 * @returns {Element}
 */
function versionChoice(label, name, versions, chosen) {
  return h('label', label, h('select', { name }, versions.map((v) => h('option', { value: v, selected: v === chosen }, v || '–'))));
}

/** @type {(line: string) => Element} */
const differenceLine = (line) => h({ '+': 'ins', '-': 'del', '@': 'span.quiet' }[line[0]] ?? 'span', line);

/**
 * @param {object} page as subjects.go sends it
 * @returns {Child}
 */
export function subject(page) {
  const references = (page.references ?? []).map((r) => [h('code', r.name), subjectLink(r.subject, r.version), r.version]);
  return [
    heading(`Subject ${page.subject}`, h('form.fields',
      versionChoice('Version', 'version', page.versions, page.version),
      versionChoice('Compare with', 'against', page.against ? page.versions : [0, ...page.versions], page.against))),
    card('', facts([
      ['Version', [page.version, ' ', page.deleted && badge('warning', 'deleted')]], ['Id', page.id], ['Type', page.type],
      ['Compatibility', page.level], ['Mode', page.mode],
    ])),
    page.against > 0 && card(`From version ${page.against} to version ${page.version}`,
      page.difference?.length > 0 ? h('pre.schema', page.difference.map(differenceLine)) : empty('Their texts are the same.')),
    card('Schema', h('pre.schema', page.text)),
    references.length > 0 && card('References', table(['Name', 'Subject', '#Version'], references)),
  ];
}
