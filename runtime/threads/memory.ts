/** The memory of a module that threads share. Its limit, of 4 GiB, reserves only addresses. */
export const SHARED_MEMORY = { initial: 1, maximum: 65536, shared: true } as const;
