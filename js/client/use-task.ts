// The state of one request at a time.

import { useEffect, useEffectEvent, useRef, useState } from 'react'
import type { Failure } from '../plugin/page/protocol.mjs'
import type { CallOptions } from './api.js'

type StartCall<Result> = (options: CallOptions) => Promise<Result>

export interface TaskState<Result> {
  /** Set while a request runs. */
  progress?: number
  /** The latest result, which stays during a later request. */
  result?: Result
  failure?: Failure
}

export interface Task<Result> extends TaskState<Result> {
  isRunning: boolean
  /** Aborts the previous request. So does unmounting. */
  start(startCall: StartCall<Result>, onResult?: (result: Result) => void): void
}

export function useTask<Result>(): Task<Result> {
  const [state, setState] = useState<TaskState<Result>>({})
  const controller = useRef<AbortController>(undefined)
  useEffect(() => () => controller.current?.abort(), [])

  async function runTask(startCall: StartCall<Result>, onResult?: (result: Result) => void): Promise<void> {
    controller.current?.abort()
    controller.current = new AbortController()
    const { signal } = controller.current
    const onProgress = (progress: number) => setState(({ result }) => ({ result, progress }))
    onProgress(0)
    try {
      const result = await startCall({ signal, onProgress })
      if (signal.aborted) return
      setState({ result })
      onResult?.(result)
    } catch (error) {
      if (!signal.aborted) setState(({ result }) => ({ result, failure: error as Failure }))
    }
  }
  return { ...state, isRunning: state.progress !== undefined, start: (...args) => void runTask(...args) }
}

/** A task that starts when the component mounts, and again with `reload`. */
export function useLoader<Result>(startCall: StartCall<Result>): Task<Result> & { reload(): void } {
  const task = useTask<Result>()
  const reload = () => task.start(startCall)
  const load = useEffectEvent(reload)
  useEffect(() => load(), [])
  return { ...task, reload }
}
