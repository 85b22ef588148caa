import "./check-host.ts";
import binaryen from "binaryen";
import { provideBinaryen } from "./toolkit.ts";

provideBinaryen(binaryen);
