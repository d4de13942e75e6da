// The parts of the API's answers that the console reads. /openapi.json describes them in full.

type Children = import("preact").ComponentChildren;
type Phrase = keyof typeof import("./lib/zh.mjs").zh;
type Tone = "plain" | "busy" | "wait" | "good" | "bad";
type Answered<T> = { data?: T; error?: Error; reload: () => void };

type TaskState =
  | "queued" | "running" | "waiting"
  | "completed" | "needs_input" | "out_of_scope" | "failed" | "timed_out" | "cancelled";

type ChatView = { channel: string; account: string; kind: string; peer: string; thread: string | null };
type FileView = { name: string; sha256: string; bytes: number };
type RoomView = { name: string; messages: number; updatedAt: string; agentId: string | null };
type MessageView = {
  seq: number; kind: "user" | "reply" | "notice"; sender: string; text: string; at: string; files: FileView[];
  requestId: string | null; taskId: string | null; progress: boolean;
};

type SpendView = {
  calls: number; tokens: number; inputTokens: number; outputTokens: number; cachedTokens: number;
  coordinationTokens: number; pricedUsd: number; unpricedCalls: number;
};
type AgentSpend = { agentId: string; usage: SpendView };
type BudgetView = { modelCalls: number | null; tokens: number | null; usd: number | null };
type BudgetsView = { request: BudgetView; daily: BudgetView };
type DayUsage = { day: string; usage: SpendView; agents: AgentSpend[] };
type UsageView = {
  from: string; to: string; total: SpendView; agents: AgentSpend[]; days: DayUsage[]; requests: RequestView[];
  budgets: BudgetsView;
};

type MarkView = { at: string; kind: "running" | "waiting" | "queued" | "retry" | "restart"; note: string };
type ReportView = {
  summary: string; notes: string; artifacts: FileView[]; evidence: string[]; stats: unknown; anomalies: string[]; missing: string[];
  verdict: "approved" | "rejected" | null;
};
type ChangesView = {
  inRepository: boolean; branch: string | null; changed: boolean; error: string | null;
  diff: { fileCount: number; added: number; removed: number; files: { path: string; added: number; removed: number }[] };
  unmerged: string[]; conflicted: string[]; leftOut: string[]; leftOutIn: string | null; changedSubmodules: string[];
  otherBranches: string[];
};
type TaskView = {
  id: string; agentId: string; parentId: string | null; requestId: string; requesterId: string; state: TaskState;
  kind: string; task: string; title: string; report: ReportView | null; sessionKey: string; files: FileView[];
  detached: boolean; retryOf: string | null; createdAt: string; startedAt: string | null; endedAt: string | null;
  after: string[]; replacedBy: string | null; reviewOf: string | null;
  project: { name: string; changes: ChangesView | null } | null;
  check: { command: string; passed: boolean; runs: { at: string; passed: boolean; output: string }[] } | null;
  review: { agentId: string; approved: boolean; rounds: { taskId: string; verdict: string; summary: string }[] } | null;
  durationMs: number; usage: SpendView; timeline: MarkView[]; late: string | null; waitingOn: WaitingOnView | null;
};
type OutageCause = "unavailable" | "rate_limited" | "failing" | "key_refused" | "no_credit";
type WaitingOnView = { kind: string; tasks: string[]; text: string; provider: string | null; cause: OutageCause | null };
type OutageView = { provider: string; cause: OutageCause; error: string; waiting: number };
type RequestView = {
  id: string; title: string; sender: string; chat: ChatView; agentId: string; sessionKey: string;
  ending: "answered" | "failed" | "stopped" | null; createdAt: string; endedAt: string | null; usage: SpendView;
  usageByAgent: AgentSpend[]; files: FileView[];
};
type RequestTree = RequestView & { answer: string | null; tasks: TaskView[] };
type ApprovalView = {
  id: string; agentId: string; requestId: string; taskId: string | null; chat: ChatView; question: string;
  kind: "approval" | "gate" | "input" | "ask"; options: string[];
  askedAt: string;
};

type SessionView = {
  key: string; agentId: string; state: "idle" | "working" | "waiting"; chat: ChatView; ownerKey: string | null;
  entries: number; updatedAt: string;
};
type EntryView = {
  seq: number; at: string; kind: "input" | "reply" | "result" | "summary" | "reset"; text: string; files: FileView[];
  model: string | null; calls: { name: string; arguments: string }[]; tool: string | null; isError: boolean;
};

type AgentView = {
  id: string; default: boolean; name: string; emoji: string | null; description: string | null; model: string | null;
  fallbacks: string[]; problem: string | null; delegatesTo: string[]; workspace: string; budgets: BudgetsView;
  remote: boolean; busy: boolean; today: SpendView;
  tasks: {
    ended: number; byState: Partial<Record<TaskState, number>>; successRate: number | null;
    meanDurationMs: number | null; usage: SpendView;
  };
};
type AgentFile = { text: string; version: string | null };
type PromptPart = { kind: "system" | "tool" | "message" | "tail"; name: string; text: string; tokens: number };
type PromptView = {
  model: string | null; tokens: number; maxTokens: number | null; parts: PromptPart[];
  withheld: { name: string; why: string }[];
};
type StatusView = {
  version: string; rehearsal: boolean; configError: string | null; warnings: string[]; coordinator: string;
  modelProblem: string | null; openTasks: number; diskFull: boolean; remoteAgents: RemoteAgent[]; outages: OutageView[];
};
type RemoteAgent = {
  agent: string; problem: string | null; refusedVersion: string | null; waiting: number;
  workers: { name: string; version: string; turns: number; slots: number; silentSeconds: number; stopping: boolean }[];
};

type Explanation = {
  agentId: string; sessionKey: string; admission: "admitted" | "unaddressed" | "needs_pairing" | "refused";
  reason: string | null; operator: boolean; reach: string; matchedBy: string; accountOff: string | null;
  bindings: { index: number; agentId: string; won: boolean; tier: string | null; reason: string }[];
  routes: { keyword: string; agentId: string; won: boolean; reason: string }[];
  bindingToPaste: unknown;
};
type RoutedMessage = {
  at: string; chat: ChatView; chatName: string | null; sender: string; preview: string; agentId: string;
  admitted: boolean; why: string; explanation: Explanation;
};
type AccountStatus = {
  channel: string; accountId: string; state: "connecting" | "ready" | "degraded" | "stopped" | "off";
  bot: string | null; problem: string | null; advice: string[]; lastHeartbeat: string | null;
  lastMessage: string | null;
};
type Undelivered = {
  chat: string; state: "queued" | "retrying" | "held" | "uncertain" | "refused"; why: string; at: string;
  preview: string;
};
type ChannelStatus = { accounts: AccountStatus[]; undelivered: Undelivered[] };
type PairingView = {
  channel: string; accountId: string; senderId: string; senderName: string; code: string | null; askedAt: string;
};

type Gate = {
  prompt: string; items: unknown[]; preview?: string; requiredApprover?: string; responseSchema?: unknown;
  defaults?: unknown;
};
type RunView = {
  id: string; requestId: string; title: string; state: TaskState; chat: ChatView; createdAt: string;
  durationMs: number; summary: string | null; remarks: string[]; artifacts: FileView[];
  waitsFor: { text: string; approvalId: string | null; question: Gate | null }[];
};
type StepView = {
  key: string; state: "running" | "waiting" | "retrying" | "completed" | "failed" | "skipped" | "cancelled";
  reason: string; failedAttempts: number; taskId: string | null; stdout: string | null; at: string;
};
type RunDetail = RunView & {
  steps: StepView[];
  graph: {
    nodes: { id: string; kind: string; detail: string; parent: number | null }[];
    edges: { from: number; to: number; label: string; data: boolean }[];
  };
};
type ScheduleView = {
  id: string; name: string; when: string; does: string; agentId: string; chat: ChatView; nextAt: string | null;
  lastRunId: string | null; lastState: TaskState | null; problem: string | null;
};
type HubBoard = { id: string; files: { name: string; bytes: number; modified: string; agent: string | null }[] };

type LiveEvent =
  | { type: "ready" }
  | { type: "message"; chat: ChatView; message: MessageView }
  | { type: "task"; task: TaskView }
  | { type: "request"; request: RequestView }
  | { type: "session"; session: SessionView }
  | { type: "approval"; approval: ApprovalView }
  | { type: "delta"; delta: { chat: ChatView; agentId: string; requestId: string; text: string | null } };
