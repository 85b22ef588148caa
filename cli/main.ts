#!/usr/bin/env node
import { runAsProcess } from "./process.ts";
import { runCommandLine } from "./program.ts";

await runAsProcess(() => runCommandLine(process.argv.slice(2)));
