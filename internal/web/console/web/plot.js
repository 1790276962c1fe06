// A line chart of measurements that have a time each, and may have gaps.

import { h } from './dom.js';
import { duration } from './format.js';

/** @typedef {{age: number, values: ?Record<string, number>}} Point */

const width = 1000;
const height = 100;
const leastSeconds = 60;

/**
 * @param {Point[]} points oldest first
 * @param {Record<string, string>} names of the values to draw. The first is solid and filled, the second dashed
 * @param {(n: number) => string} format
 * @returns {Element}
 */
export function plot(points, names, format) {
  const keys = Object.keys(names);
  const top = Math.max(1, ...points.flatMap((p) => (p.values ? keys.map((key) => p.values[key]) : [])));
  const newest = points.at(-1)?.age ?? 0; // It stands at the edge, or the line would creep between measurements.
  const seconds = Math.max(leastSeconds, (points[0]?.age ?? 0) - newest);
  const latest = (key) => (points.at(-1)?.values ? format(points.at(-1).values[key]) : points.length > 0 ? 'not known' : '…');
  const x = (age) => (width * (1 - (age - newest) / seconds)).toFixed(1);
  const runs = (key) => unbroken(points).map((run) => ({
    from: x(run[0].age),
    line: `M${run.map((p) => `${x(p.age)} ${(height - (p.values[key] * height) / top).toFixed(1)}`).join('L')}h0`,
  }));
  return h('figure.chart',
    h('figcaption', keys.map((key, i) => h('div',
      h('strong', latest(key)),
      h('span.quiet', h('svg.key', { viewBox: '0 0 20 4', 'aria-hidden': 'true' }, h(`path.line.series${i}`, { d: 'M0 2H20' })), names[key])))),
    h('div.axis', format(top)),
    h('svg.plot', { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': keys.map((key) => `${names[key]}: now ${latest(key)}`).join('. ') },
      h('path.grid', { d: `M0 0H${width}M0 ${height / 2}H${width}M0 ${height}H${width}` }),
      h('path.area', { d: runs(keys[0]).map((run) => `${run.line}V${height}H${run.from}Z`).join('') }),
      keys.map((key, i) => h(`path.line.series${i}`, { d: runs(key).map((run) => run.line).join(''), 'stroke-linecap': 'round' }))),
    h('div.axis', h('span', `${duration(seconds)} ago`), h('span', 'now')));
}

/** @type {(points: Point[]) => Point[][]} */
function unbroken(points) {
  const runs = [[]];
  for (const p of points) {
    if (p.values) runs.at(-1).push(p);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}
