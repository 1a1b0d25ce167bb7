/** Seconds, or text such as "90s", "1h30m" or "3d". */
export type Duration = number | string;

export interface Caused {
  /** In a batch: the id of the item that led to this. */
  cause?: string;
}

export interface SendOptions extends Caused {
  headers?: Record<string, string>;
}

export interface SubmitOptions extends SendOptions {
  /** A repeat with the same id is dropped. */
  id?: string;
  /** Up to 366 days. */
  delay?: Duration;
}

export interface PublishOptions extends SubmitOptions {
  /** Events with the same key keep their order. */
  key?: string;
}

export interface CallOptions extends SendOptions {
  timeout?: Duration;
}

export interface ChangeOptions extends Caused {
  /** The key is gone after this long. */
  ttl?: Duration;
}

/** Publishes to a topic in `--publishes`. Text and bytes go as they are, and the rest as JSON. */
export function publish(topic: string, data: unknown, options?: PublishOptions): Promise<void>;

/** True if the topic has a delayed event with this id, which will now never reach it. */
export function cancelDelayed(topic: string, id: string): Promise<boolean>;

/** Runs a function in `--calls` once. Its JSON is parsed, text is decoded, and the rest is bytes. */
export function call<T = unknown>(name: string, data?: unknown, options?: CallOptions): Promise<T>;

/** Stores a call, which runs with retries. */
export function submit<T = unknown>(
  name: string,
  data?: unknown,
  options?: SubmitOptions,
): Promise<Handle<T>>;

/** A stored call. `new Handle(id)` gives it again in a later call. */
export class Handle<T = unknown> {
  /** With `function`, the id may also be the one that `submit` was given. */
  constructor(id: string, options?: { function?: string });
  readonly id: string;
  /** Throws a CallError, or an error named TimeoutError while the call is still pending. */
  result(options?: { timeout?: Duration }): Promise<T>;
  /** True if it will never run. Only a call that waits for its delay can be cancelled. */
  cancel(): Promise<boolean>;
}

/** JSON values, for a function with `--state`. A change made for an event is applied once. */
export const state: {
  get<T = unknown>(key: string): Promise<T | undefined>;
  get<T>(key: string, fallback: T): Promise<T>;
  set(key: string, value: unknown, options?: ChangeOptions): Promise<void>;
  /** Adds to a number, which starts at 0, in one step. Returns the sum. */
  add(key: string, n?: number, options?: ChangeOptions): Promise<number>;
  /** Replaces the value in one step. If another call changes it first, `change` runs again. */
  update<T>(
    key: string,
    change: (value: T) => T | Promise<T>,
    options: ChangeOptions & { default: T },
  ): Promise<T>;
  update<T>(
    key: string,
    change: (value: T | undefined) => T | Promise<T>,
    options?: ChangeOptions,
  ): Promise<T>;
  delete(key: string, options?: Caused): Promise<void>;
  list(prefix?: string): Promise<string[]>;
};

/** Throw it to make the event a dead letter at once. */
export class Reject extends Error {
  constructor(reason?: string);
}

/** Throw it for another try after up to 7 days, which spends no attempt. */
export class RetryAfter extends Error {
  constructor(duration: Duration, reason?: string);
  readonly seconds: number;
}

export class SessionError extends Error {
  /** The refusal's HTTP status, if one came. */
  readonly status?: number;
}

export class PublishError extends SessionError {}

export class StateError extends SessionError {
  /** The API's, such as "quota_keys". */
  readonly code?: string;
}

export class CallError extends SessionError {
  /** The function's answer, if it gave one. */
  readonly body?: Uint8Array;
}

export class CallCancelled extends CallError {}
