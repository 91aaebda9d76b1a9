// Runs the measures named, or all, for BENCH_ROUNDS rounds, and prints the medians as a Markdown table.
import * as measures from './measures.ts';
import type { Figures } from './server.ts';

const all: Record<string, () => Promise<Figures>> = { ...measures };
const chosen: string[] = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(all);
const rounds: number = Number(process.env.BENCH_ROUNDS ?? 5);
if (!chosen.every((name: string) => name in all)) {
  console.error(`the measures are ${Object.keys(all).join(', ')}`);
  process.exit(2);
}

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1];
const show = (value: number): string => (Number.isNaN(value) ? '' : value.toLocaleString('en', { maximumSignificantDigits: 3 }));

console.log('| Measure | Callboard | Against | Ratio |\n|---|--:|--:|--:|');
for (const name of chosen) {
  const results: Figures[] = [];
  while (results.length < rounds) results.push(await all[name]());
  for (const figure of Object.keys(results[0])) {
    const pairs: number[][] = results.map(({ [figure]: [ours, other = NaN] }) => [ours, other, ours / other]);
    const [ours, other, ratio]: number[] = [0, 1, 2].map((column: number) => median(pairs.map((pair) => pair[column])));
    console.log(`| ${figure} | ${show(ours)} | ${show(other)} | ${ratio < 0.5 ? `1/${show(1 / ratio)}` : show(ratio)} |`);
  }
}
