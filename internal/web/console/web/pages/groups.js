import { h } from '../dom.js';
import { count, duration, number } from '../format.js';
import { badge, card, empty, facts, filter, heading, notChecked, pager, partitionLink, table, topicLink } from '../parts.js';
import { plot } from '../plot.js';
import { link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

/** @type {(state: string) => Element} */
const stateBadge = (state) => badge({ Stable: 'good', Empty: 'note' }[state] ?? 'warning', state);

/** @type {(figure: string, isZero: boolean, partial: boolean) => string} */
const atLeast = (figure, isZero, partial) => (!partial ? figure : isZero ? 'not known' : `at least ${figure}`);

/** @type {(g: object) => string} */
const noOffset = (g) => (g.type === 'share' ? 'Not started' : 'No commit');

/** @type {(g: object) => string} */
const totalLag = (g) => (g.committed === 0 && !g.problem ? noOffset(g) : atLeast(number(g.lag), g.lag === 0, g.partial));

/** @type {(g: object) => string} */
const totalTime = (g) => (g.committed === 0 && !g.problem ? '–' : atLeast(duration(g.seconds), g.seconds === 0, g.partialTime));

/** @type {(g: object) => string} a coordinator of cluster level 1 lists a group without its members */
const memberCount = (g) => (g.members === 0 && !['Empty', 'Dead'].includes(g.state) ? 'not known' : number(g.members));

/** @type {(missed: number) => Child} */
const missedNote = (missed) => missed > 0 && h('div.remark.critical', `${number(missed)} missed: deleted before they were read`);

/** @type {(waiting: number) => string} */
const wait = (waiting) => waiting === 0 ? 'none wait' : `${count(waiting, 'record')} ${waiting === 1 ? 'waits' : 'wait'}`;

/** @type {(g: object) => Child} */
const remarks = (g) => [
  missedNote(g.missed),
  g.uncommitted > 0 && h(g.waiting > 0 ? 'div.remark.warning' : 'div.remark', `No commit in ${count(g.uncommitted, 'partition')}, where ${g.partial ? 'at least ' : ''}${wait(g.waiting)}`),
  g.problem && h('div.remark.warning', `Not checked: ${g.problem}`),
];

/**
 * @param {object} page as groups.go sends it
 * @returns {Child}
 */
export function groups(page) {
  const rows = page.groups.map((g) => [
    [h('a', { href: link('group', { group: g.id }) }, g.id), ['share', 'streams'].includes(g.type) && h('span.tag', g.type), remarks(g),
      g.type === 'share' && h('div.remark', `${number(g.inFlight)} in flight, ${number(g.redeliveries)} redelivered, ${count(g.deadLetters, 'dead letter')}`)],
    stateBadge(g.state),
    totalLag(g), totalTime(g), memberCount(g), h('div.tally', g.topics.map(topicLink)),
  ]);
  return [
    heading('Groups', filter('Filter groups')),
    notChecked(page.unchecked),
    card('', h('div.stacked', rows.length > 0 ? table(['Group', 'State', '#Lag in records', '#Lag in time', '#Members', 'Topics'], rows)
      : empty(page.unchecked ? 'No groups among those that could be checked.' : 'No groups to show.'))),
    pager(page, 'group'),
    h('p.quiet', 'Lag counts the offsets from a commit to the high watermark. Lag in time is the age of the next record to read.'),
  ];
}

/**
 * @param {object} page as groups.go sends it
 * @returns {Child}
 */
export function group(page) {
  const g = page.group;
  const names = memberNames(page.members);
  const isShare = g.type === 'share';
  const hasTasks = g.type === 'streams';
  const rows = page.commits.map((c) => [...(isShare ? shareCells(c) : commitCells(c)), owners(c, names), browseLink(c)]);
  const members = page.members.map((m, i) => [h('strong', names[i]), assigned(m), ...(hasTasks ? [tasks(m)] : []), m.host.replace(/^\//, ''), h('code', m.id)]);
  return [
    heading(`Group ${g.id}`),
    notChecked(page.unchecked),
    h('div.columns',
      card('', facts([
        ['State', stateBadge(g.state)], ['Protocol', g.type], ['Coordinator', `broker ${g.coordinator}`],
        [isShare ? 'Backlog' : 'Lag in records', totalLag(g)], ['Lag in time', totalTime(g)],
        ...(isShare ? [['In flight', number(g.inFlight)], ['Redeliveries', number(g.redeliveries)], ['Dead letters', number(g.deadLetters)]] : []),
      ]), h('div', remarks(g))),
      (g.committed > 0 || g.problem !== undefined) && card('', plot(page.trend, { lag: `${isShare ? 'backlog' : 'lag'}, since this page was first opened` }, (n) => count(n, 'record')))),
    card('Partitions', h('div.stacked', rows.length > 0 ? table(isShare ? shareTitles : commitTitles, rows)
      : empty(g.problem ? 'They could not be checked.' : 'It has committed no offset, and is assigned no partition.'))),
    pager(page, 'partition'),
    card('Members', h('div.stacked', members.length > 0 ? table(['Client', 'Partitions', ...(hasTasks ? ['Tasks'] : []), 'Host', 'Member id'], members)
      : empty(g.problem ? 'They could not be checked.' : 'It has no members just now.'))),
  ];
}

/** @type {(members: object[]) => string[]} each one's client id, with a number where several share it */
function memberNames(members) {
  const alike = Map.groupBy(members, (m) => m.clientId);
  return members.map((m) => (alike.get(m.clientId).length > 1 ? `${m.clientId} #${alike.get(m.clientId).indexOf(m) + 1}` : m.clientId || m.id));
}

/** @type {(member: object) => Child} */
function assigned({ assigned: byTopic = {} }) {
  const topics = Object.entries(byTopic).filter(([, partitions]) => partitions?.length > 0);
  if (topics.length === 0) return h('span.quiet', 'none');
  return topics.map(([topic, partitions]) => h('div', topicLink(topic), `: ${partitions.toSorted((a, b) => a - b).join(', ')}`));
}

/** @type {(member: object) => Child} */
function tasks({ activeTasks, standbyTasks, warmupTasks }) {
  return Object.entries({ active: activeTasks, standby: standbyTasks, 'warm-up': warmupTasks })
    .map(([role, ids]) => ids?.length > 0 && h('div', h('span.quiet', `${role} `), ids.join(', ')));
}

/** @type {(value: number, format?: (n: number) => string) => string} */
const known = (value, format = number) => (value < 0 ? 'not known' : format(value));

/** @type {(c: object) => Child} */
const partitionCell = (c) => [partitionLink(c.topic, c.partition), missedNote(c.missed), c.end < 0 && h('div.remark.warning', 'No leader answers'),
  c.end >= 0 && c.offset > c.end && h('div.remark.warning', 'The commit is past the end')];

const commitTitles = ['Partition', '#Lag in records', '#Lag in time', '#Committed', '#High watermark', 'Member', 'Next record'];

/** @type {(c: object) => Child[]} */
const commitCells = (c) =>
  [partitionCell(c), known(c.lag, c.offset < 0 ? wait : number), known(c.seconds, duration), c.offset < 0 ? 'No commit' : number(c.offset), known(c.end)];

const shareTitles = ['Partition', '#Backlog', '#Lag in time', '#In flight', '#Redeliveries', '#Dead letters', '#First unfinished', 'Members', 'Next record'];

/** @type {(c: object) => Child[]} */
const shareCells = (c) => [partitionCell(c), ...(c.offset < 0 ? ['Not started', '–', '0'] : [known(c.lag), known(c.seconds, duration), known(c.lag < 0 ? -1 : c.inFlight)]),
  number(c.redeliveries), number(c.deadLetters), c.offset < 0 ? '–' : number(c.offset)];

/** @type {(c: object, names: string[]) => Child} */
const owners = (c, names) => (c.members.length > 0 ? c.members.map((i) => names[i]).join(', ') : h('span.quiet', 'none'));

/** @type {(c: object) => Child} */
const browseLink = (c) => c.lag > 0 && h('a', {
  href: link('records', { topic: c.topic, partition: c.partition, start: 'offset', offset: Math.max(c.offset, 0) }),
  'aria-label': `Browse the records that wait in ${c.topic}-${c.partition}`,
}, 'Browse');
