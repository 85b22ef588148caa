import { parseArgs } from "node:util";
import { countOption, host as machine, print, runCommand, select } from "../../bench/harness/command.js";
import { checkTask, HOSTS } from "./check.js";
import { installSwitchedProject, onnxRuntimeProject } from "./projects.js";
import { formatReport } from "./report.js";
import { serveSite } from "./site.js";
import { CHECKED, TIMED } from "./tasks.js";
import { timeTask } from "./time.js";

const names = (tasks) => tasks.map(({ name }) => name).join(", ");

const USAGE = `Usage: node zoo/clients/main.js [filter...] [options]

Runs libraries that are written for ONNX Runtime on tracefuse/ort, unmodified, and checks that they give the same
results. A filter picks the tasks whose names contain it.

  --host NAME  check only in node, or only in chromium
  --time       time pages in Chromium instead, beside the same pages on ONNX Runtime Web
  --threads N  give each engine N threads (default 1)
  --json       print the report as JSON, and its tables on stderr

Checked: ${names(CHECKED)}
Timed: ${names(TIMED)}

Exit status: 0 done, 1 a task failed or gave another result, 2 wrong usage.`;

function parseCommandLine() {
  const flag = { type: "boolean", default: false };
  const { values, positionals: filters } = parseArgs({
    allowPositionals: true,
    options: {
      host: { type: "string" },
      time: flag,
      threads: { type: "string", default: "1" },
      json: flag,
      help: { ...flag, short: "h" },
    },
  });
  const { host, time, json, help } = values;
  if (host !== undefined && !Object.hasOwn(HOSTS, host))
    throw new Error(`--host is node or chromium, but got "${host}".`);
  if (time && host === "node") throw new Error("--time does not go with --host node.");
  const hosts = time ? ["chromium"] : host ? [host] : Object.keys(HOSTS);
  const tasks = select("task", time ? TIMED : CHECKED, filters);
  return { help, json, time, hosts, tasks, threads: countOption(values, "threads") };
}

async function runClients({ tasks, hosts, time, threads, json }) {
  const sites = new Map();
  function withSite(project) {
    const site = () => sites.get(project) ?? sites.set(project, serveSite(project)).get(project);
    return { ...project, site };
  }
  console.error("Installing the libraries with tracefuse in the place of ONNX Runtime");
  const projects = { reference: withSite(onnxRuntimeProject), subject: withSite(installSwitchedProject()) };

  const report = { ...machine(), threads, checks: [], times: [], failures: [] };
  for (const task of tasks) {
    for (const host of hosts) {
      console.error(`${task.name} in ${host}`);
      const row = { task: task.name, host };
      try {
        for (const fill of task.needs) await fill();
        if (time) report.times.push({ ...row, ...(await timeTask(task, projects, threads)) });
        else report.checks.push({ ...row, ...(await checkTask(task, host, projects, threads)) });
      } catch (error) {
        report.failures.push({ ...row, error: error.message });
      }
    }
  }
  for (const { value: server } of await Promise.allSettled(sites.values())) server?.close();
  return print(report, formatReport, json);
}

await runCommand(USAGE, parseCommandLine, runClients);
