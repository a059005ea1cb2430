// The lines of `/attachments` that name an object. The client parses them, to show thumbnails.

export const COMMAND_NAME = 'attachments'

export interface ObjectLine {
  attachmentId: string
  name: string
  /** Such as "640×480, 1.2 MiB". Empty for an object that the command erased. */
  properties: string
}

/** A name cannot add a line or a column, or reorder the text around it. */
export const replaceControls = (text: string): string =>
  text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, '\u{FFFD}')

export const formatObjectLine = ({ attachmentId, name, properties }: ObjectLine): string =>
  [attachmentId, replaceControls(name), properties].join('\t').trimEnd()

export function parseObjectLines(output: string): ObjectLine[] {
  return output
    .split('\n')
    .filter((line) => /^sha256:[\da-f]{64}(\t|$)/.test(line))
    .map((line) => {
      const [attachmentId = '', name = '', properties = ''] = line.split('\t')
      return { attachmentId, name, properties }
    })
}
