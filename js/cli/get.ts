import { EXIT_CODES, type Invocation, printJson, UsageError } from './terminal.js'
import { writeOutput } from './output.js'

export async function runGet({ store, operands, output, json }: Invocation): Promise<number> {
  const [id, ...extraOperands] = operands
  if (id === undefined || extraOperands.length > 0) throw new UsageError('get needs one ID.')
  if (output === undefined && process.stdout.isTTY) {
    throw new UsageError('get does not write bytes to a terminal; use --output FILE or a pipe.')
  }
  const attachmentId = await store.resolveId(id)
  let bytes = 0
  // The first chunk comes only once the object has verified.
  async function* readChunks() {
    for await (const chunk of store.readObjectStream(attachmentId)) {
      bytes += chunk.length
      yield chunk
    }
  }
  await writeOutput(store, output, readChunks())
  if (json && output !== undefined) printJson({ attachmentId, bytes, output })
  return EXIT_CODES.success
}
