import { card, eventList, filter, heading, pager } from '../parts.js';

/**
 * @param {object} page as timeline.go sends it
 * @returns {import('../dom.js').Child}
 */
export function timeline(page) {
  return [heading('Timeline', filter('Filter events', 'Only warnings and errors')), card('', eventList(page.events)), pager(page, 'event')];
}
