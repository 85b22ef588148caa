import { Pool } from "../threads/pool.ts";

/** The pool of all jitted functions, and the most threads that it has been asked for. */
export const processThreads = { pool: new Pool(), requested: 1 };
