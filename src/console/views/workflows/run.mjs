// One run: its steps as a graph, and what became of each.
import { useState } from "preact/hooks";
import { path, send } from "../../lib/api.mjs";
import { on, useData } from "../../lib/data.mjs";
import { html, reveal } from "../../lib/html.mjs";
import { to } from "../../lib/router.mjs";
import { isOpen } from "../../lib/team.mjs";
import { duration, moment, t } from "../../lib/words.mjs";
import { Approvals } from "../../parts/approval.mjs";
import { Action } from "../../parts/controls.mjs";
import { Files } from "../../parts/files.mjs";
import { Graph } from "../../parts/graph.mjs";
import { Note, Page, Section, loaded } from "../../parts/layout.mjs";
import { Code, Markdown } from "../../parts/markdown.mjs";
import { State, toneOf } from "../../parts/state.mjs";

/** Each node with its steps. One in a loop has a step for each round, whose key holds the round's number too.
 * @param {RunDetail} run */
function withSteps({ graph: { nodes }, steps }) {
  /** @param {number | null} index @returns {string} */
  const pathOf = (index) => (index === null ? "" : `${pathOf(nodes[index].parent)}/${nodes[index].id}`);
  const ids = new Set(nodes.map((node) => node.id));
  const pathOfStep = (/** @type {StepView} */ { key }) =>
    `/${key.split("/").filter((part) => ids.has(part) || !/^\d+$/.test(part)).join("/")}`;
  const byPath = Map.groupBy(steps, pathOfStep);
  return nodes.map((node, index) => ({ ...node, steps: byPath.get(pathOf(index)) ?? [] }));
}

/** @param {{run: RunDetail, chosen: string | null, choose: (key: string | null) => void}} props */
function Steps({ run, chosen, choose }) {
  const { edges } = run.graph;
  /** @type {number[]} */
  const rows = [];
  const nodes = withSteps(run).map(({ id, kind, detail, steps }, index) => {
    const before = edges.filter((edge) => edge.to === index && edge.from < index && !edge.data);
    rows[index] = Math.max(-1, ...before.map((edge) => rows[edge.from])) + 1;
    const step = steps.findLast((step) => ["running", "waiting", "retrying"].includes(step.state)) ?? steps.at(-1);
    const state = step?.state ?? "unreached";
    const content = html`
      <button class="card box step ${toneOf(state)} ${state}" aria-pressed=${step?.key === chosen} disabled=${!step}
        title=${step?.reason || detail} onClick=${() => choose(step?.key ?? null)}>
        <span class="row">
          <strong class="grow clip">${id}${steps.length > 1 && ` ×${steps.length}`}</strong><${State} state=${state} />
        </span>
        <span class="muted clip">${step?.reason || (detail ? `${kind}: ${detail}` : kind)}</span>
      </button>`;
    return { row: rows[index], content };
  });
  return html`
    <${Graph} nodes=${nodes} edges=${edges.map((edge) => ({ ...edge, look: edge.data ? "data" : "" }))} height=${62}
      gap=${34} />`;
}

/** @param {{step: StepView, chosen: boolean}} props */
const Step = ({ step: { key, state, reason, failedAttempts, taskId, stdout }, chosen }) => html`
  <li class="stack log-step" aria-current=${chosen} ref=${chosen ? reveal : undefined}>
    <div class="row">
      <code class="clip">${key}</code><span class="grow muted">${failedAttempts > 0 && t("Failed attempts: {n}", { n: failedAttempts })}</span>
      ${taskId && html`<a class="id" href=${to("tasks", taskId)}>${taskId}</a>`}<${State} state=${state} />
    </div>
    ${reason && html`<p class="muted verbatim">${reason}</p>`}
    ${stdout?.trim() && (chosen ? html`<${Code} text=${stdout} />` : html`<p class="muted id clip">${stdout}</p>`)}
  </li>`;

/** @param {{id: string}} props */
export function Run({ id }) {
  const [live, setLive] = useState(false);
  const [chosen, choose] = useState(/** @type {string | null} */ (null));
  /** @type {Answered<RunDetail>} */
  const answer = useData(path`/runs/${id}`, on("task", "approval"), live ? 1000 : 0);
  setLive(answer.data?.state === "running");
  return loaded(answer, (run) => html`
    <${Page} title=${run.title} back=${to("workflows")}
      about=${html`
        <${State} state=${run.state} /><span class="id">${id}</span><span>${moment(run.createdAt)}</span><span>${duration(run.durationMs)}</span>`}
      actions=${html`
        <a class="button" href=${to("requests", run.requestId)}>${t("Timeline")}</a>
        ${isOpen(run) && html`<${Action} run=${() => send(path`/tasks/${id}/cancel`)}>${t("Cancel")}<//>`}`}>
      <${Approvals} where=${(/** @type {ApprovalView} */ it) => run.waitsFor.some((wait) => wait.approvalId === it.id)} />
      ${run.remarks.length > 0 && html`<${Note} tone="plain"><p class="verbatim">${run.remarks.join("\n")}</p><//>`}
      ${run.summary && html`
        <${Section} title=${t("Result")}>
          <div class="card padded"><${Markdown} text=${run.summary} /><${Files} files=${run.artifacts} /></div>
        <//>`}
      <div class="columns wide-side">
        ${run.graph.nodes.length > 0 && html`
          <${Section} title=${t("Workflow")}><${Steps} run=${run} chosen=${chosen} choose=${choose} /><//>`}
        ${run.steps.length > 0 && html`
          <${Section} title=${t("Steps")}>
            <ol class="card list">
              ${run.steps.map((step) => html`<${Step} key=${step.key} step=${step} chosen=${step.key === chosen} />`)}
            </ol>
          <//>`}
      </div>
    <//>`);
}
