import { en, type Text } from './en.mjs'
import { zh } from './zh.mjs'

/** `language` is a BCP 47 tag. */
export const selectText = (language: string): Text => (/^zh\b/i.test(language) ? zh : en)
