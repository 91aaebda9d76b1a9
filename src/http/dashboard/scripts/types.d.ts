// What the web API gives, as far as the page reads it, and the shapes that its modules share.

interface Identity {
  name: string;
  admin: boolean;
  checks: string[];
  folder?: string;
}

interface Agent {
  id: string;
  status: string;
  default?: boolean;
  description?: string;
}

interface Session {
  sessionId: string;
  agentId: string;
  status: string;
  title: string;
  lastActivityAt: number;
  waiting: boolean;
  stopReason?: string;
  success?: boolean;
  costUsd?: number;
  cwd?: string;
  parentSessionId?: string;
  fromSessionId?: string;
  workspace?: { path: string };
  unapplied?: boolean;
}

interface SessionPage {
  sessions: Session[];
  nextCursor?: string;
}

/** A session with its latest turn. */
interface Status extends Session, Omit<Outcome, 'stopReason'> {
  done?: boolean;
  text?: string;
  activity?: string;
  permission?: Permission;
}

interface Permission {
  permissionId: string;
  title: string;
  kind: string;
  agentId?: string;
  command?: string;
  paths?: string[];
  diff?: string;
  tool?: string;
  detail?: unknown;
  gate?: boolean;
}

/** A field of a hosted server's form, as JSON Schema. */
interface FormField {
  type?: string;
  title?: string;
  description?: string;
  default?: unknown;
  enum?: string[];
  enumNames?: string[];
  oneOf?: { const: string; title?: string }[];
  anyOf?: FormField['oneOf'];
  items?: FormField;
}

interface Action {
  title: string;
  status?: string;
  rule?: string;
}

interface CheckResult {
  passed: boolean;
  exitCode?: number | null;
  attempts?: number;
  output?: string;
}

interface Receipt {
  toolCalls?: Action[];
  permissions?: { granted?: Action[]; denied?: Action[]; withdrawn?: Action[] };
  filesChanged?: { path: string; change: string }[];
  check?: CheckResult;
  context?: unknown;
  omitted?: unknown;
}

interface Outcome {
  stopReason: string;
  usage?: { inputTokens: number; outputTokens: number };
  costUsd?: number;
  model?: string;
  deniedAll?: boolean;
  receipt?: Receipt;
  failure?: { error: string };
  output?: unknown;
  result?: unknown;
  results?: { sessionId?: string; agentId: string; error?: string }[];
  best?: number;
  verdict?: string;
}

interface Recipe {
  steps?: RecipeStep[];
  edges?: { from: string; to: string; when?: string; on?: string }[];
}

interface RecipeStep {
  id: string;
  specialist?: string;
  agentId?: string;
  check?: unknown;
  workflow?: string;
  gate?: unknown;
  for_each?: unknown;
}

/** What a run or a fan-out was started with. */
interface FlowJob {
  source?: { recipe?: Recipe };
  input?: unknown;
  fanOut?: { targets: unknown[] };
}

interface Checking {
  check: string | string[];
  attempts: number;
}

interface TurnInput {
  prompt?: string;
  attachments?: { text?: string }[];
  checking?: Checking;
  job?: FlowJob;
}

interface ToolCall {
  id: string;
  name: string;
  kind?: string;
  arguments?: unknown;
}

interface ToolResult {
  id: string;
  text?: string;
  isError?: boolean;
}

type JournalEvent =
  | ({ type: 'accepted' } & TurnInput)
  | { type: 'started' | 'suspended' | 'cancel_requested' }
  | { type: 'text' | 'thought' | 'activity' | 'warning'; text: string }
  | { type: 'plan'; steps: { content: string; status: string }[] }
  | ({ type: 'tool_call' } & ToolCall)
  | ({ type: 'tool_result' } & ToolResult)
  | ({ type: 'permission_asked' } & Permission)
  | { type: 'permission_decided'; permissionId: string; allow: boolean; withdrawn?: boolean; by?: string; reason?: string }
  | { type: 'memo'; key: string; value: unknown }
  | { type: 'steered'; by: string }
  | { type: 'followed_up'; sessionId: string }
  | ({ type: 'finished' } & Outcome)
  | { type: 'closed'; reason?: string };

interface Entry {
  seq: number;
  at: number;
  requestId?: string;
  event: JournalEvent;
}

interface Backend {
  kind: string;
  id: string;
  instance?: number;
  state: string;
  restarts: number;
  queued: number;
  lastError?: string;
}

interface Health {
  healthy: boolean;
  problem?: string;
  warnings?: string[];
  uptime: number;
  sessions: { active: number };
  requests: { active: number; capacity: number; waiting: number };
  providers: Backend[];
  workers: Backend[];
  mcpServers: Backend[];
  notify?: Backend[];
  core?: Backend[];
  runners?: unknown[];
}

interface Spent {
  key: string;
  turns: number;
  inputTokens: number;
  outputTokens: number;
  costUsd?: number;
}

type MarkdownNode = string | { tag: string; detail?: string; children: MarkdownNode[] };

/** A call that starts a turn. It is kept until it is known to have been taken or refused. */
interface Submission {
  path: string;
  body: { prompt: string } & Record<string, unknown>;
}

/** What a view is opened with. The signal fires when the user leaves it. */
interface Visit {
  place: URLSearchParams;
  signal: AbortSignal;
  me: Identity;
}

/** What stands beside a job's transcript. */
interface Pane {
  title: string;
  element: HTMLElement;
  /** Whether it has anything to show. */
  show(session: Session, entries: Entry[]): boolean;
}

/** An element that is kept up to date with an item. */
interface Row<Item> {
  element: HTMLElement;
  show(item: Item): void;
}

type Child = Node | string | false | null | undefined;
