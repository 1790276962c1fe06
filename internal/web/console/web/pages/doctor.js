import { h } from '../dom.js';
import { number } from '../format.js';
import { badge, card, heading, notChecked, prose } from '../parts.js';

/** @typedef {import('../dom.js').Child} Child */

/** How many items of a list are shown until it is opened. */
const shown = 8;

/**
 * @param {{findings: object[], unchecked?: string[]}} page as doctor.go sends it
 * @returns {Child}
 */
export function doctor({ findings, unchecked }) {
  return [
    heading('Doctor'),
    notChecked(unchecked),
    findings.length === 0 && (unchecked ? card(badge('note', 'No findings in what could be checked')) : card(badge('good', 'No findings'),
      h('p', 'Every partition outlasts the loss of any one broker or rack, and no client was seen writing with acks 0 or 1.'))),
    findings.map((f) => h(`section.card.finding.${f.severity}`, { id: `finding-${f.check}` },
      h('h2', h('span', badge(f.severity, f.severity), f.summary), h('code.quiet', f.check)),
      h('div', folded(f.subjects, (subjects) => h('ul', subjects.map((subject) => h('li', subject))))),
      h('dl', h('dt', 'Why it matters'), h('dd', f.consequence),
        h('dt', 'Fix'), h('dd', prose(f.fix), folded(f.commands, (commands) => h('pre', commands.join('\n'))))))),
  ];
}

/** @type {(items: string[], draw: (some: string[]) => Element) => Child} */
function folded(items, draw) {
  return [draw(items.slice(0, shown)), items.length > shown && h('details', h('summary', `${number(items.length - shown)} more`), draw(items.slice(shown)))];
}
