import type { ReactNode } from 'react'
import { Thumbnail } from './preview.js'

interface ObjectRowProps {
  id: string
  name: string
  detail?: ReactNode
  mayBeImage?: boolean
  /** A tag or a button at the end of the row. */
  children?: ReactNode
}

/** An attachment in a list, with a small thumbnail. */
export function ObjectRow({ id, name, detail, mayBeImage = true, children }: ObjectRowProps) {
  return (
    <div className="dan-object">
      <Thumbnail key={id} id={id} name={name} mayBeImage={mayBeImage} />
      <span>
        <bdi className="dan-truncate">{name}</bdi>
        {detail && <small className="dan-truncate dan-muted">{detail}</small>}
      </span>
      {children}
    </div>
  )
}
