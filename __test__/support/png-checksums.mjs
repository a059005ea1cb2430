/** Returns a copy of the PNG `file` in which each chunk has the CRC `getCrc(storedCrc, chunkType)`. */
export function replaceCrcs(file, getCrc) {
  const output = Buffer.from(file)
  for (let offset = 8; offset < file.length; offset += 12 + file.readUInt32BE(offset)) {
    const crcOffset = offset + 8 + file.readUInt32BE(offset)
    const chunkType = file.toString('latin1', offset + 4, offset + 8)
    output.writeInt32BE(getCrc(file.readInt32BE(crcOffset), chunkType), crcOffset)
  }
  return output
}
