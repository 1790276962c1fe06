// A line chart of the last minutes.

import { h } from './dom.js';
import { duration } from './format.js';

const width = 1000;
const height = 100;

/**
 * @param {{name: string, values: number[]}[]} series the first is solid and filled, the second dashed
 * @param {(n: number) => string} format
 * @param {number} seconds that the values span
 * @returns {Element}
 */
export function chart(series, format, seconds) {
  const top = Math.max(1, ...series.flatMap((s) => s.values));
  const summary = series.map((s) => `${s.name}: now ${format(s.values.at(-1))}, at most ${format(Math.max(...s.values))}`).join('. ');
  return h('figure.chart',
    h('figcaption', series.map((s, i) => h('div',
      h('strong', format(s.values.at(-1))),
      h('span.quiet', h('svg.key', { viewBox: '0 0 20 4', 'aria-hidden': 'true' }, h(`path.line.series${i}`, { d: 'M0 2H20' })), s.name)))),
    h('div.axis', format(top)),
    h('svg.plot', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': summary },
      h('path.grid', { d: `M0 0H${width}M0 ${height / 2}H${width}M0 ${height}H${width}` }),
      h('path.area', { d: `${line(series[0].values, top)}V${height}H0Z` }),
      series.map((s, i) => h(`path.line.series${i}`, { d: line(s.values, top) }))),
    h('div.axis', h('span', `${duration(seconds)} ago`), h('span', 'now')));
}

/**
 * @param {number[]} values
 * @param {number} top
 * @returns {string}
 */
function line(values, top) {
  const points = values.map((v, i) => `${((i * width) / (values.length - 1)).toFixed(1)} ${(height - (v * height) / top).toFixed(1)}`);
  return `M${points.join('L')}`;
}
