import { h } from '../dom.js';
import { number } from '../format.js';
import { badge, card, heading, prose } from '../parts.js';

/** @typedef {import('../dom.js').Child} Child */

/** How many items of a list are shown. `tidemark doctor --json` has them all. */
const shown = 8;

/**
 * @param {object[]} findings
 * @returns {Child}
 */
export function doctor(findings = []) {
  return [
    heading('Doctor'),
    findings.length === 0 && card(badge('good', 'No findings'),
      h('p', 'Every partition outlasts the loss of any one broker or rack, and no client was seen writing with acks 0 or 1.')),
    findings.map((f) => h(`section.card.finding.${f.severity}`,
      h('h2', h('span', badge(f.severity, f.severity), f.summary), h('code.quiet', f.check)),
      h('ul', some(f.subjects).map((subject) => h('li', subject))),
      h('dl', h('dt', 'Why it matters'), h('dd', f.consequence), h('dt', 'Fix'), h('dd', prose(f.fix), h('pre', some(f.commands).join('\n')))))),
  ];
}

/** @type {(items: string[]) => string[]} */
const some = (items) => (items.length > shown ? [...items.slice(0, shown), `… and ${number(items.length - shown)} more`] : items);
