// The actions: a form, then a preview with the command that does the same, then the result.

import { h, redraw } from '../dom.js';
import { number } from '../format.js';
import { badge, heading, prose, table } from '../parts.js';
import { here, link } from '../route.js';

/** @typedef {import('../dom.js').Child} Child */

const targets = { 'to-earliest': 'The oldest record', 'to-latest': 'The end', 'to-datetime': 'A time', 'to-offset': 'An offset', 'shift-by': 'Forward or back by a number' };

/** @type {Record<string, {title: string, confirm: string, fields: () => Child}>} */
const actions = {
  'create-topic': {
    title: 'Create a topic',
    confirm: 'Create the topic',
    fields: () => [
      field('Name', 'name', { required: true }),
      field('Partitions', 'partitions', { inputmode: 'numeric', placeholder: "the cluster's default" }),
      field('Copies', 'copies', { inputmode: 'numeric', placeholder: "the cluster's default" }),
      lines('Settings, one on a line', 'settings', 'cleanup.policy=compact'),
    ],
  },
  'change-settings': {
    title: 'Change settings',
    confirm: 'Change the settings',
    fields: () => [lines('Settings, one on a line', 'settings', 'retention.ms=86400000'), field('Keys that go back to the inherited value', 'remove')],
  },
  'write-record': {
    title: 'Write a record',
    confirm: 'Write the record',
    fields: () => [
      field('Key', 'key', { placeholder: 'none' }), field('Partition', 'partition', { inputmode: 'numeric', placeholder: 'chosen by the key' }),
      field('Value', 'value', {}, 'label.wide'), lines('Headers, one on a line', 'headers', 'source=console'),
    ],
  },
  'reset-offsets': {
    title: 'Reset offsets',
    confirm: 'Reset the offsets',
    fields: () => [
      field('Topic', 'topic', { placeholder: 'all that it has read' }),
      h('label', h('span', 'To'), h('select', { name: 'to' }, Object.entries(targets).map(([value, name]) =>
        h('option', { value, selected: value === state.typed.to }, name)))),
      state.typed.to === 'to-datetime' && field(`Time in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`, 'time', { type: 'datetime-local', step: 1, required: true }),
      state.typed.to === 'to-offset' && field('Offset', 'number', { inputmode: 'numeric', required: true }),
      state.typed.to === 'shift-by' && field('Records, negative to go back', 'number', { required: true }),
    ],
  },
};

/**
 * A preview holds the fields that it was made from, and those are what gets confirmed.
 * @type {{typed: Record<string, string>, busy?: boolean, error?: string, preview?: object, done?: object}}
 */
let state = { typed: {} };

/** @type {(label: string, name: string, more?: object, selector?: string) => Element} */
const field = (label, name, more = {}, selector = 'label') => h(selector, { id: `field-${name}` }, h('span', label),
  h('input', { name, type: 'text', value: state.typed[name] ?? '', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...more }));

/** @type {(label: string, name: string, placeholder: string) => Element} */
const lines = (label, name, placeholder) =>
  h('label.wide', h('span', label), h('textarea', { name, placeholder, rows: 3, autocapitalize: 'off', spellcheck: 'false' }, state.typed[name]));

/** @type {(names?: string[]) => Child} links from a page to its actions */
export function actionLinks(names) {
  const { params } = here();
  return names && h('div.offers', names.map((name) =>
    h('a.button', { href: link('action', { do: name, topic: params.get('topic'), group: params.get('group') }) }, actions[name].title)));
}

/** @returns {Child} */
export function action() {
  const { params } = here();
  const { title, confirm, fields } = actions[params.get('do')];
  const [topic, group] = [params.get('topic'), params.get('group')];
  const back = group ? link('group', { group }) : topic ? link('topic', { topic }) : link('topics');
  return [
    heading([title, (group ?? topic) && [': ', h('a', { href: back }, group ?? topic)]]),
    !state.done && h('form.action.card', { id: `form-${location.hash}` }, h('div.inputs', fields()),
      h('div.offers', h(state.preview ? 'button' : 'button.primary', { type: 'submit', 'aria-disabled': state.busy && 'true' }, 'Preview'), h('a', { href: back }, 'Cancel'))),
    state.error && h('p.problem', { id: 'refusal', role: 'alert' }, prose(state.error)),
    state.preview && h('section.card.outcome', { id: 'preview', tabindex: -1, 'aria-label': 'Preview' },
      h('h2', 'Nothing has been changed yet'), details(state.preview),
      state.preview.warnings?.map((warning) => h('p.notice', badge('warning', 'Take care:'), ` ${warning}`)),
      h('div.offers', h(state.preview.warnings ? 'button.danger' : 'button.primary', { id: 'confirm', 'aria-disabled': state.busy && 'true' }, confirm))),
    state.done && h('section.card.outcome', { id: 'done', tabindex: -1, role: 'status' }, h('h2', badge('good', 'Done')), details(state.done),
      state.done.offsets && state.done.warnings?.map((warning) => h('p.notice', warning)),
      h('div.offers', state.done.record && h('a.button', { href: link('record', { topic, ...state.done.record }) }, 'Open the record'),
        h('a.button', { href: state.typed.name ? link('topic', { topic: state.typed.name.trim() }) : back }, group ? 'Open the group' : 'Open the topic'))),
  ];
}

/** @type {(outcome: object) => Child} */
function details({ summary, command, settings, offsets }) {
  const change = (by) => (by === 0n ? 'stays' : by > 0n ? `skips ${number(by)}` : `goes back ${number(-by)}`);
  return [
    h('p', summary),
    settings && h('div.stacked', table(['Key', 'From', 'To'], settings.map((s) =>
      [h('code', s.name), h('code', s.old), s.new === null ? 'the inherited value' : h('code', s.new)]))),
    offsets && h('div.stacked', table(['Partition', '#From', '#To', '#Change'], offsets.map((o) => {
      const [from, to] = [BigInt(o.old), BigInt(o.new)];
      return [`${o.topic}-${o.partition}`, from < 0n ? 'No commit' : number(from), number(to), from < 0n ? '–' : change(to - from)];
    }))),
    h('h3', 'The command that does the same'), h('pre.command', command),
  ];
}

/**
 * @param {object} form as actions.go reads it
 * @returns {Promise<object | undefined>} the outcome, unless it was refused or the user has left the page
 */
async function post(form) {
  const mine = Object.assign(state, { busy: true, error: undefined });
  redraw();
  let outcome;
  try {
    const response = await fetch(`api/action?${here().params}`, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(form) });
    ({ page: outcome, error: mine.error } = response.headers.get('Content-Type') === 'application/json' ? await response.json() : { error: await response.text() });
  } catch {
    mine.error = `This node does not answer.${form.confirmed ? ' The change may have been made: look before you try again.' : ''}`;
  }
  mine.busy = false;
  redraw();
  return mine === state ? outcome : undefined;
}

/** Draws, and then moves the focus to a section. It never goes to a button, which a second Enter would press. */
function show(id) {
  redraw();
  queueMicrotask(() => document.getElementById(id)?.focus());
}

document.addEventListener('input', ({ target }) => {
  if (!target.form?.matches('.action')) return;
  Object.assign(state, { typed: Object.fromEntries(new FormData(target.form)), preview: undefined });
  redraw();
});
document.addEventListener('submit', async ({ target }) => {
  if (!target.matches('.action') || state.busy) return;
  const typed = Object.fromEntries(new FormData(target));
  Object.assign(state, { typed, preview: undefined });
  const fields = { ...typed, time: typed.time && new Date(typed.time).toJSON() };
  const outcome = await post({ fields });
  if (!outcome || state.typed !== typed) return;
  state.preview = { ...outcome, fields };
  show('preview');
});
document.addEventListener('click', async ({ target }) => {
  if (target.id !== 'confirm' || state.busy) return;
  const [mine, { fields, offsets }] = [state, state.preview];
  const done = await post({ fields, offsets, confirmed: true });
  Object.assign(mine, { done, preview: undefined });
  show('done');
});
window.addEventListener('hashchange', () => { state = { typed: {} }; });
