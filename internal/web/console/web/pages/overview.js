import { chart } from '../chart.js';
import { h } from '../dom.js';
import { bytes, count, number } from '../format.js';
import { badge, card, eventList, facts, sign, states } from '../parts.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/**
 * @param {object} page as overview.go sends it
 * @param {object} health
 * @returns {Child}
 */
export function overview(page, health) {
  const values = (field) => page.samples.map((sample) => sample[field] ?? 0);
  const seconds = page.samples.length * page.sampleSeconds;
  return [
    verdict(page, health),
    h('div.columns',
      card('Throughput', chart([{ name: 'written', values: values('in') }, { name: 'read', values: values('out') }], (n) => `${bytes(n)}/s`, seconds)),
      card('Records', chart([{ name: 'written', values: values('records') }], (n) => `${number(n)}/s`, seconds)),
      card('Replication lag', chart([{ name: 'that followers lack', values: values('lag') }], (n) => count(n, 'record'), seconds))),
    card('Brokers', racks(page)),
    card([h('span', 'Latest events'), h('a', { href: link('timeline') }, 'Whole timeline')], eventList(page.events)),
  ];
}

/** @type {(page: object, health: object) => Element} */
function verdict(page, health) {
  const tone = health.severity === 'note' ? 'good' : health.severity;
  const voters = (page.controllers ?? []).filter((c) => !c.learner);
  const up = page.brokers.filter((b) => !b.down).length;
  const joining = page.brokers.filter((b) => b.joining).length;
  return h(`section.card.verdict.${tone}`,
    h('div', h('h1', badge(tone, health.verdict)), h('p', health.detail)),
    facts([
      ['Controller', page.controller < 0 ? 'none' : `node ${page.controller}`],
      page.zookeeper ? ['Metadata in', 'ZooKeeper'] : ['Voters up', `${voters.filter((c) => !c.missing).length} of ${voters.length}`],
      ['Brokers up', [`${up} of ${page.brokers.length}`, joining > 0 && h('div.remark', `${joining} waiting to join`)]],
      ['Topics', h('a', { href: link('topics') }, number(page.topics))],
      ['Partitions', h('a', { href: link('map') }, number(health.partitions))],
      ['Findings', h('a', { href: link('doctor') }, number(page.findings))],
    ]));
}

/** @type {(page: object) => Element} */
function racks({ brokers, controller }) {
  const names = [...new Set(brokers.map((b) => b.rack))].sort();
  return h('div.racks', names.map((rack) => h('div.rack',
    (rack || names.length > 1) && h('h3', rack ? `Rack ${rack}` : 'No rack'),
    h('div.brokers', brokers.filter((b) => b.rack === rack).map((b) => broker(b, b.id === controller))))));
}

/** @type {(b: object, controls: boolean) => Element} */
function broker(b, controls) {
  const standing = b.joining ? badge('warning', 'waits to join') : b.down ? badge('critical', 'down') : b.stopping ? badge('warning', 'stopping') : badge('good', 'up');
  const held = Object.keys(states).filter((state) => b.replicas[state]);
  return h('div.broker', { id: `broker-${b.id}` },
    h('div.row', h('strong', `Broker ${b.id}`), controls && h('span.tag', 'controller'), standing),
    h('div.tally', held.length === 0 && h('span.quiet', 'No replicas'),
      held.map((state) => h('span.state', sign(state), `${number(b.replicas[state])} ${states[state][1]}`))),
    (b.dirs ?? []).map(disk));
}

/** @type {(dir: object) => Element} */
function disk({ path, logs, total, free, full, problem }) {
  if (problem) return h('div.disk', badge('critical', `${path}: ${problem}`));
  return h('div.disk', { title: path },
    h('progress', { value: total - free, max: total, 'aria-label': `Used share of the disk under ${path}` }),
    full ? badge('critical', 'disk full') : h('span.quiet', `${bytes(logs)} of logs, ${bytes(free)} free`));
}
