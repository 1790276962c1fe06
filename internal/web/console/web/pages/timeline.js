import { h } from '../dom.js';
import { count } from '../format.js';
import { card, eventList, filter, heading, kindName, notChecked, pager } from '../parts.js';
import { here, linkHere } from '../route.js';

/**
 * @param {object} page as timeline.go sends it
 * @returns {import('../dom.js').Child}
 */
export function timeline(page) {
  const kind = here().params.get('kind');
  const back = h('a', { href: linkHere({ kind: '', from: '', to: '', page: '' }) }, 'Whole timeline');
  return [
    heading('Timeline', filter('Filter events', 'Only warnings and errors')),
    notChecked(page.unchecked),
    card(kind && [h('span', count(page.total, `${kindName(kind)} event`)), back], eventList(page.events)),
    pager(page, 'event'),
  ];
}
