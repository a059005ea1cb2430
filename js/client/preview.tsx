// Loads previews as blobs, which are revoked on unmount or erasure, so that the browser keeps no copy.

import { FileTypeIcon } from '@deepseek-ai/dsh-client-ui-primitives/client'
import { type RefObject, useEffect, useEffectEvent, useRef, useState } from 'react'
import { fetchPreview } from './api.js'
import { erasureCompleted, useIdsEvent } from './erasures.js'

interface Preview {
  url?: string
  hasFailed: boolean
}

/** For a file that has not been inspected, such as one that is only in the bucket. */
export const hasImageExtension = (name: string): boolean =>
  /\.(arw|avif|bmp|cr2|dng|gif|hei[cf]|ico|jpe?g|jxl|nef|pef|png|tiff?|webp)$/i.test(name)

/** A request that is pending when `isEnabled` becomes false is aborted. A loaded preview stays. */
export function usePreview(id: string, size: 'thumbnail' | 'full', isEnabled: boolean): Preview {
  const [preview, setPreview] = useState<Preview>({ hasFailed: false })
  const mustLoad = isEnabled && !preview.url && !preview.hasFailed
  useEffect(() => {
    if (!mustLoad) return
    const controller = new AbortController()
    const { signal } = controller
    fetchPreview(id, size, signal).then(
      (blob) => signal.aborted || setPreview({ url: URL.createObjectURL(blob), hasFailed: false }),
      () => signal.aborted || setPreview({ hasFailed: true }),
    )
    return () => controller.abort()
  }, [id, size, mustLoad])
  useEffect(() => () => void (preview.url && URL.revokeObjectURL(preview.url)), [preview.url])
  useIdsEvent(erasureCompleted, (ids) => ids.includes(id) && setPreview({ hasFailed: true }))
  return preview
}

/** `margin` extends the scrolling area in which the element counts as visible, in CSS pixels. */
export function useVisibility(
  ref: RefObject<Element | null>,
  margin: number,
  onChange: (isVisible: boolean) => void,
) {
  const onEvent = useEffectEvent(onChange)
  useEffect(() => {
    const margins = { rootMargin: `${margin}px`, scrollMargin: `${margin}px` }
    const observer = new IntersectionObserver((entries) => onEvent(entries.at(-1)!.isIntersecting), margins)
    if (ref.current) observer.observe(ref.current)
    return () => observer.disconnect()
  }, [ref, margin])
}

/** Its parent sets its size, and gives it a `key` if `id` can change. */
export function Thumbnail({ id, name, mayBeImage }: { id: string; name: string; mayBeImage: boolean }) {
  const ref = useRef<HTMLSpanElement>(null)
  const [isVisible, setIsVisible] = useState(false)
  useVisibility(ref, 100, setIsVisible)
  const { url, hasFailed } = usePreview(id, 'thumbnail', mayBeImage && isVisible)
  const isLoading = mayBeImage && !url && !hasFailed
  return (
    <span ref={ref} className="dan-thumbnail" aria-busy={isLoading}>
      {url ? <img src={url} alt="" /> : !isLoading && <FileTypeIcon path={name} />}
    </span>
  )
}
