// Reads rows from the Cordis loader.

import type { Context, Fiber } from '@deepseek-ai/cordis'

export const BUILT_IN_ROW_ID = 'attachment-local'
export const NATIVE_ROW_ID = 'attachment-native'

/** The members of a loader entry that are used here. */
export interface Row {
  readonly options: { id: string; name: string; config?: unknown }
  readonly disabled: boolean
  readonly fiber?: Fiber
  readonly parent: { tree: { import(name: string): Promise<unknown> } }
  evaluate(expression: string): unknown
  refresh(): Promise<void>
}

export interface Loader {
  entries(): Iterable<Row>
}

/** `undefined` in a program that mounts its plugins without the loader. */
export function getLoader(ctx: Context): Loader | undefined {
  return ctx.get('loader')
}

export function findRow(loader: Loader | undefined, id: string): Row | undefined {
  for (const row of loader?.entries() ?? []) if (row.options.id === id) return row
  return undefined
}

/** Resolves once the row has been imported and has started or failed. The loader reports a failure. */
export async function waitForRow(row: Row | undefined): Promise<void> {
  await row?.refresh().catch(() => {})
  await waitForFiber(row?.fiber)
}

export async function waitForFiber(fiber: Fiber | undefined): Promise<void> {
  while (fiber?.inertia) await fiber.inertia
}

/** The row's config without schema defaults. The loader evaluates `!!js` values only for rows that run. */
export function evaluateConfig(row: Row | undefined): Record<string, unknown> {
  const evaluateValue = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value
    if (!('__jsExpr' in value))
      return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, evaluateValue(child)]))
    try {
      return row?.evaluate(String(value.__jsExpr))
    } catch {
      // The loader reports this against the row itself, and the other keys still apply.
      return undefined
    }
  }
  return { ...(evaluateValue(row?.options.config) as object | undefined) }
}
