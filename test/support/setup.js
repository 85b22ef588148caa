import { passSettings } from "../../compiler/passes/pipeline.ts";

passSettings.verify = true;
