#!/usr/bin/env node
import { deferral } from "./inspect/deferral.ts";
import { runAsProcess } from "./process.ts";
import { runCommandLine } from "./program.ts";

deferral.isAllowed = true;
await runAsProcess(() => runCommandLine(process.argv.slice(2)));
