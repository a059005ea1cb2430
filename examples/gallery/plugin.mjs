// A Cordis plugin that uses ctx.attachments. It imports no backend, so it works with any.

import { isImageAdmissionError } from '@deepseek-ai/dsh-attachment'

export const name = 'gallery'
export const inject = ['attachments']

export async function apply(ctx, { images }) {
  for (const image of images) {
    try {
      // Keep the reference, not the bytes: it is plain JSON, and its object is already durable.
      const ref = await ctx.attachments.saveImage(image)
      const { data } = await ctx.attachments.readImage(ref, AbortSignal.timeout(5000))
      console.log(`${ref.name}: ${ref.mediaType}, ${ref.width}x${ref.height}, ${data.length} bytes read back`)
    } catch (error) {
      if (!isImageAdmissionError(error)) throw error
      console.log(`${image.name}: refused (${error.code}) ${error.message}`)
    }
  }
}
