// The result of `/attachments` in a conversation, with a thumbnail and a button for each listed attachment.

import { Button } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { useState } from 'react'
import { shortenId } from '../display.js'
import { COMMAND_NAME, parseObjectLines } from '../plugin/page/command-output.mjs'
import { erasureCompleted, erasureRequested, useIdsEvent } from './erasures.js'
import { Progress } from './feedback.js'
import { useText } from './host.js'
import { ObjectRow } from './object-row.js'
import { hasImageExtension } from './preview.js'

interface CommandNode {
  /** `null` while the command runs. */
  outcome: { kind: 'success' | 'error'; text?: string } | null
}

export function CommandView({ node: { outcome } }: { node: CommandNode }) {
  const text = useText()
  const [erasedIds, setErasedIds] = useState<string[]>([])
  useIdsEvent(erasureCompleted, (ids) => setErasedIds([...erasedIds, ...ids]))
  if (!outcome) return <Progress label={`/${COMMAND_NAME}`} />

  const output = outcome.text ?? ''
  const objects = parseObjectLines(output)
  return (
    <section className="dan-command dan-stack" aria-label={`/${COMMAND_NAME}`}>
      <p className={outcome.kind === 'error' ? 'dan-danger' : undefined}>
        <span className="dan-muted">/{COMMAND_NAME} · </span>
        {objects.length > 0 ? output.split('\n', 1) : output}
      </p>
      {objects.length > 0 && (
        <ul className="dan-list dan-box">
          {objects.map(({ attachmentId: id, name, properties }, index) => {
            const isErased = properties === '' || erasedIds.includes(id)
            return (
              <li key={index}>
                <ObjectRow
                  id={id}
                  name={name || text.unnamed}
                  detail={[shortenId(id), properties].filter(Boolean).join(' · ')}
                  mayBeImage={!isErased && (properties.includes('×') || hasImageExtension(name))}
                >
                  {!isErased && (
                    <Button size="sm" className="dan-danger" onClick={() => erasureRequested.emit([id])}>
                      {text.eraseMenu}
                    </Button>
                  )}
                </ObjectRow>
              </li>
            )
          })}
        </ul>
      )}
    </section>
  )
}
