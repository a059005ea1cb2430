// Compiled where the harness's packages are installed: references are assignable both ways without a cast.

import type { Context } from '@deepseek-ai/cordis'
import type {} from '@deepseek-ai/dsh-attachment'
import { readImage, saveImage } from 'dsh-attachment-native'

export async function roundTrip({ attachments }: Context, data: Uint8Array): Promise<void> {
  const { ref } = await readImage(await attachments.saveImage({ data, mediaType: 'image/png' }))
  await attachments.readImage(ref)
  await attachments.readImage(await saveImage({ data }))
  // @ts-expect-error: an id is branded.
  await readImage({ ...ref, attachmentId: 'sha256:0' })
}
