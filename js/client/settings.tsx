// The settings form. It converts units; the server validates.

import { SettingsForm, SettingsValueField, Switch } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useEffect, useState } from 'react'
import type { Failure, SettingKey, SettingsState, SettingValues } from '../plugin/page/protocol.mjs'
import type { Text } from '../plugin/page/text/en.mjs'
import { runOperation, runQuery } from './api.js'
import { FailureNotice, Progress } from './feedback.js'
import { useHost, useText } from './host.js'
import { useLoader, useTask } from './use-task.js'

const MIB = 2 ** 20

type FieldKind = 'size' | 'count' | 'flag' | 'string'

interface Field {
  key: SettingKey
  kind: FieldKind
  group: keyof Text['groups']
}

const FIELDS: Field[] = [
  { group: 'limits', key: 'maxImageBytes', kind: 'size' },
  { group: 'limits', key: 'maxImagesPerMessage', kind: 'count' },
  { group: 'limits', key: 'maxMessageImageBytes', kind: 'size' },
  { group: 'limits', key: 'normalizedImageMaxPixels', kind: 'count' },
  { group: 'limits', key: 'allowWebp', kind: 'flag' },
  { group: 'caches', key: 'maxCacheBytes', kind: 'size' },
  { group: 'caches', key: 'maxSourceBytes', kind: 'size' },
  { group: 'caches', key: 'keepSources', kind: 'flag' },
  { group: 's3', key: 's3.bucket', kind: 'string' },
  { group: 's3', key: 's3.prefix', kind: 'string' },
  { group: 's3', key: 's3.endpoint', kind: 'string' },
  { group: 's3', key: 's3.region', kind: 'string' },
  { group: 's3', key: 's3.addressingStyle', kind: 'string' },
]

const getInputId = (key: SettingKey) => `attachment-native-${key}`

function formatValue(value: unknown, kind: FieldKind): string {
  return String(
    kind === 'size' && typeof value === 'number' ? Number((value / MIB).toPrecision(6)) : (value ?? ''),
  )
}

/** Text that is not a number is sent as it is, for the server to reject. */
function parseDraft(draft: string, kind: FieldKind): unknown {
  const trimmed = draft.trim()
  if (trimmed === '') return null
  if (kind === 'flag') return trimmed === 'true'
  const number = kind === 'size' ? Math.round(Number(trimmed) * MIB) : Number(trimmed)
  return kind === 'string' || !Number.isFinite(number) ? trimmed : number
}

function describeInvalidValue({ field, maximum }: Failure, kind: FieldKind, text: Text): string {
  if (field === 's3') return text.unreachableBucket
  if (maximum !== undefined) return text.formatMaximum(Math.floor(maximum / MIB))
  return kind === 'size' ? text.invalidSize : kind === 'count' ? text.invalidCount : text.invalidValue
}

export function Settings() {
  const text = useText()
  const { result, failure, reload } = useLoader((options) => runQuery('settings', options))
  if (result) return <Form initialState={result} />
  return failure ? <FailureNotice failure={failure} onRetry={reload} /> : <Progress label={text.loading} />
}

function Form({ initialState }: { initialState: SettingsState }) {
  const host = useHost()
  const text = useText()
  const [drafts, setDrafts] = useState<Partial<Record<SettingKey, string>>>({})
  const saving = useTask<SettingsState>()
  const { values, defaults, isWritable } = saving.result ?? initialState
  const { failure } = saving
  const invalidKey = failure?.field === 's3' ? 's3.bucket' : failure?.field
  const invalidField = FIELDS.find(({ key }) => key === invalidKey)
  useEffect(() => {
    if (invalidField) document.getElementById(getInputId(invalidField.key))?.focus()
  }, [invalidField])
  const isDisabled = !isWritable || saving.isRunning
  const changedFields = FIELDS.filter(
    ({ key, kind }) => drafts[key] !== undefined && drafts[key] !== formatValue(values[key], kind),
  )

  function saveChanges(): void {
    const changes: SettingValues = Object.fromEntries(
      changedFields.map(({ key, kind }) => [key, parseDraft(drafts[key] ?? '', kind)]),
    )
    saving.start(
      (options) => runOperation('save-settings', { changes }, options),
      () => {
        setDrafts({})
        host.contextMenus.notify(text.saved, true)
      },
    )
  }

  function renderField({ key, kind }: Field) {
    const { label, hint } = text.fields[key]
    const draft = drafts[key] ?? formatValue(values[key], kind)
    const defaultDraft = formatValue((defaults as SettingValues)[key], kind)
    const setDraft = (value: string) => setDrafts({ ...drafts, [key]: value })
    if (kind === 'flag')
      return (
        <div key={key} className="dan-setting">
          <div>
            <strong>{label}</strong>
            <p className="dan-hint">{hint}</p>
          </div>
          <Switch
            label={label}
            checked={(draft || defaultDraft) === 'true'}
            disabled={isDisabled}
            onChange={(isOn) => setDraft(String(isOn) === defaultDraft ? '' : String(isOn))}
          />
        </div>
      )
    return (
      <SettingsValueField
        key={key}
        id={getInputId(key)}
        label={label}
        hint={hint}
        text={draft}
        placeholder={defaultDraft}
        numeric={kind === 'count'}
        disabled={isDisabled}
        overridden={draft !== ''}
        overriddenLabel={text.overridden}
        resetLabel={text.reset}
        invalid={key === invalidKey}
        invalidLabel={failure ? describeInvalidValue(failure, kind, text) : ''}
        onEdit={setDraft}
        onReset={() => setDraft('')}
      />
    )
  }

  const labels = {
    unavailable: '',
    readOnly: text.readOnly,
    saveFailed: '',
    save: text.save,
    saving: text.saving,
  }
  const dirty = changedFields.length > 0
  const state = {
    available: true,
    writable: isWritable,
    dirty,
    invalid: false,
    saving: saving.isRunning,
    failed: false,
  }
  return (
    <SettingsForm labels={labels} state={state} onSave={saveChanges} onDiscard={() => setDrafts({})}>
      {[...Map.groupBy(FIELDS, ({ group }) => group)].map(([group, fields]) => (
        <section key={group} className="dan-fieldset" aria-label={text.groups[group]}>
          <h4 className="dan-heading">{text.groups[group]}</h4>
          {fields.map(renderField)}
        </section>
      ))}
      {failure && (
        <div className="dan-notice" data-tone="error" role="alert">
          <strong>{text.notSaved}</strong>
          {invalidField && (
            <p>
              {text.fields[invalidField.key].label} · {describeInvalidValue(failure, invalidField.kind, text)}
            </p>
          )}
          <p className="dan-muted">{failure.message}</p>
        </div>
      )}
    </SettingsForm>
  )
}
