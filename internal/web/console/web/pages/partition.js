import { h } from '../dom.js';
import { bytes, number } from '../format.js';
import { card, eventList, facts, heading, stateLabel, table, topicLink } from '../parts.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */
/** @typedef {{from: number, to: number}} Range */

/**
 * @param {object} page as partition.go sends it
 * @returns {Child}
 */
export function partition(page) {
  const logs = page.replicas.map((r) => r.log).filter(Boolean);
  const whole = { from: Math.min(...logs.map((l) => l.start)), to: Math.max(...logs.map((l) => l.end)) };
  // A few records in flight would be lost on the scale of the whole log.
  const unsettled = whole.to - Math.min(...logs.map((l) => l.highWatermark));
  const tail = { from: whole.to - Math.max(10, unsettled * 2), to: whole.to };
  return [
    heading([topicLink(page.topic), `, partition ${page.index}`],
      h('a.button', { href: link('records', { topic: page.topic, partition: page.index }) }, 'Browse records')),
    h('section.card.verdict', h('p', { id: 'visibility' }, page.visibility), facts([
      ['Leader', page.leader < 0 || page.leaderDown ? ['none', page.leaderDown && h('div.remark', `broker ${page.leader} led, and is down`)] : `broker ${page.leader}`],
      ['Leader epoch', page.leaderEpoch],
      ['In sync', page.isr.join(', ') || 'none'],
      ['Min ISR', page.minIsr],
    ])),
    logs.length > 0 && card('Each copy of the log', legend(), bars(page.replicas, whole),
      tail.from > whole.from && [h('h3', 'The newest records, magnified'), bars(page.replicas, tail)]),
    card('Offsets', h('div.stacked', offsets(page.replicas, whole.to))),
    page.events && card('Events', eventList(page.events)),
  ];
}

/** @returns {Element} */
function legend() {
  const key = (shape, name) => h('span.state', h('svg.swatch', { 'aria-hidden': 'true' }, shape), name);
  const hatch = h('defs', h('pattern', { id: 'hatch', width: 6, height: 6, patternUnits: 'userSpaceOnUse', patternTransform: 'rotate(45)' },
    h('rect.stripe', { width: 3, height: 6 })));
  return h('div.legend',
    key(h('rect.committed', { width: '100%', height: '100%' }), 'committed: consumers can see it'),
    key([hatch, h('rect.pending', { width: '100%', height: '100%' })], 'written, but not committed yet'),
    key(h('line.watermark', { x1: '50%', x2: '50%', y2: '100%' }), 'high watermark'),
    h('span.quiet', 'e3: leader epoch 3 starts here'));
}

/** @type {(replicas: object[], range: Range) => Element} */
function bars(replicas, range) {
  return h('div.bars',
    replicas.map((r) => [h('div', h('strong', `Broker ${r.broker}`), stateLabel(r.state)), r.log ? bar(r.log, range) : h('div.silent', 'does not answer', r.lastKnown && `; last known to end at ${bounded(r.lastKnown.end, r.lastKnown.bound)}`)]),
    h('div'), h('div.axis', h('span', `offset ${number(range.from)}`), h('span', number(range.to))));
}

/** @type {(log: object, range: Range) => Element} */
function bar({ start, end, highWatermark, epochs = [] }, { from, to }) {
  const at = (offset) => (100 * Math.min(Math.max(offset - from, 0), to - from)) / Math.max(to - from, 1);
  const span = (kind, a, b) => h(`rect.${kind}`, { x: `${at(a)}%`, width: `${Math.max(at(b) - at(a), 0)}%`, y: 4, height: 26 });
  const label = `Offsets ${start} to ${end}, committed up to ${highWatermark}`;
  return h('svg.bar', { role: 'img', 'aria-label': label },
    h('title', label), span('track', from, to), span('committed', start, highWatermark), span('pending', highWatermark, end),
    epochs.map((e, i) => {
      const [x, next] = [at(Math.max(e.start, start)), at(epochs[i + 1]?.start ?? end)];
      return h('g', x > 0 && h('line.epoch', { x1: `${x}%`, x2: `${x}%`, y1: 4, y2: 30 }),
        next - x > 3 && h('text', { x: `${x}%`, dx: 6, y: 21 }, `e${e.epoch}`));
    }),
    h('line.watermark', { x1: `${at(highWatermark)}%`, x2: `${at(highWatermark)}%`, y2: 34 }));
}

/** @type {(replicas: object[], newest: number) => Element} */
function offsets(replicas, newest) {
  return table(['Replica', 'State', '#Log start', '#High watermark', '#Log end', '#Behind', '#Size'], replicas.map(({ broker, state, log, lastKnown }) => [
    `Broker ${broker}`, [stateLabel(state), log?.problem && h('div.quiet', log.problem)],
    ...(log ? [...[log.start, log.highWatermark, log.end, newest - log.end].map(number), bytes(log.bytes)] : ['–', '–', ...lastFigures(lastKnown, newest), '–']),
  ]));
}

/** @type {(n: number, bound?: string) => string} */
const bounded = (n, bound) => (bound ? `${bound === 'at most' ? '≤' : '≥'}\u00a0${number(n)}` : number(n));

/** @type {(known: {end: number, bound?: string} | undefined, newest: number) => Child[]} a silent copy's end and lag */
function lastFigures(known, newest) {
  if (!known) return ['not known', 'not known'];
  // A copy that has at least so much may even be ahead of those that answer.
  const behind = bounded(Math.max(newest - known.end, 0), known.bound && (known.bound === 'at most' ? 'at least' : 'at most'));
  return [bounded(known.end, known.bound), behind].map((figure) => [figure, h('div.remark', 'last known')]);
}
