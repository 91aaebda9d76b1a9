// A run of a workflow: its graph with where each step stands, its input, and the changes that its steps have left.
import { attention } from './attention.js';
import { fill, folded, keyed, make, preformatted } from './dom.js';
import { graphView } from './graph.js';
import { idOf, jobRow } from './rows.js';
import { valuesView } from './turn.js';
import { fieldsOf, pretty } from './words.js';

/**
 * What a run or a fan-out was started with. The first release stored it as an attachment.
 * @param {TurnInput} input
 * @returns {FlowJob}
 */
export function jobOf({ job, attachments }) {
  try {
    return job ?? JSON.parse(attachments?.[0].text ?? '{}') ?? {};
  } catch {
    return {};
  }
}

/**
 * The step of a visit, which the journal names as `write` and then `write#2`.
 * @param {string} key
 * @returns {string}
 */
function stepOf(key) {
  return key.replace(/#\d+$/, '');
}

/** @returns {Pane} */
export function runPane() {
  const [drawing, input, source] = [make('div', { className: 'scrolls', tabIndex: 0 }), make('div', 'stack'), make('div')];
  const changed = make('ul', { className: 'rows card', ariaLabel: 'Changes to review' });
  const showChanged = keyed(changed, idOf, jobRow);
  /** @type {ReturnType<typeof graphView> | undefined} */
  let graph;
  /** @type {Map<string, string>} */
  const words = new Map();
  /** The steps that have a gate. */
  let gated = new Set();
  let isFirst = true;

  /** @type {(recipe: Recipe) => void} */
  const draw = (recipe) => {
    fill(source, [folded('file', [make('strong', '', 'Recipe')], () => [preformatted(pretty(recipe))])]);
    // A schedule stores its recipe unchecked, and the run then fails with its faults.
    if (!Array.isArray(recipe.steps) || recipe.steps.some((step) => typeof step?.id !== 'string')) return;
    gated = new Set(recipe.steps.filter((step) => step.gate).map((step) => step.id));
    graph = graphView({ steps: recipe.steps, edges: Array.isArray(recipe.edges) ? recipe.edges.filter(Boolean) : [] });
    fill(drawing, [graph.element]);
  };
  /** @type {(from: string[], to: string) => void} */
  const change = (from, to) => words.forEach((word, step) => from.includes(word) && words.set(step, to));

  /** @type {(key: string, value: unknown) => void} */
  const takeMemo = (key, value) => {
    const [, kind, visit] = /^(output|answer):(.*)$/s.exec(key) ?? [];
    if (key === 'recipe') draw(/** @type {Recipe} */ (value));
    if (kind === 'output') words.set(stepOf(visit), value === null ? 'skipped' : gated.has(stepOf(visit)) ? 'waiting' : 'completed');
    if (kind === 'answer') words.set(stepOf(visit), /** @type {{allowed: boolean}} */ (value).allowed ? 'granted' : 'denied');
  };

  /** @type {(event: JournalEvent) => void} */
  const take = (event) => {
    if (event.type === 'accepted' && isFirst) {
      isFirst = false;
      const job = jobOf(event);
      if (job.source?.recipe) draw(job.source.recipe);
      fill(input, [make('h3', '', 'Input'), fieldsOf(job.input, '').length ? valuesView(job.input) : make('p', 'quiet', 'None.')]);
    } else if (event.type === 'memo') takeMemo(event.key, event.value);
    else if (event.type === 'tool_call') words.set(stepOf(event.id), 'running');
    else if (event.type === 'tool_result' && event.isError) words.set(stepOf(event.id), 'failed');
    // A run that is continued asks again at the gate that stopped it.
    else if (event.type === 'permission_asked' && event.gate && ![...words.values()].includes('waiting')) change(['denied', 'withdrawn'], 'waiting');
    else if (event.type === 'finished') {
      change(['running'], 'unfinished');
      change(['waiting'], 'withdrawn');
    }
  };

  return {
    title: 'Graph',
    element: make('div', 'stack', changed, drawing, input, source),
    show({ sessionId }, entries) {
      showChanged(attention.changedBy(sessionId));
      entries.forEach(({ event }) => take(event));
      if (entries.length) words.forEach((word, step) => graph?.mark(step, word));
      return true;
    },
  };
}
