// The modules that the harness's page supplies, with only the members that the client uses.

declare module '*.css' {
  const source: string
  export default source
}

declare module '@deepseek-ai/dsh-client-ui-primitives/client' {
  import type { ComponentProps, FC, ReactNode } from 'react'

  type Icon = FC<{ size?: number }>
  export const IconChevronDownOutlineRegular: Icon
  export const IconRefreshOutlineRegular: Icon
  export const IconSearchOutlineRegular: Icon
  export const IconTrashOutlineRegular: Icon
  export const FileTypeIcon: FC<{ path: string; size?: number }>

  export const Button: FC<
    ComponentProps<'button'> & {
      variant?: 'primary' | 'ghost' | 'outline'
      size?: 'md' | 'sm'
      icon?: ReactNode
    }
  >
  export const Pill: FC<ComponentProps<'button'> & { active: boolean }>
  export const Input: FC<ComponentProps<'input'> & { icon?: ReactNode }>
  export const Tag: FC<{ tone?: 'neutral' | 'warning' | 'danger'; className?: string; children: ReactNode }>
  export const StateDot: FC<{ state: 'done' | 'warning' | 'ongoing' }>

  interface ToggleProps {
    label: string
    checked: boolean
    disabled?: boolean
    className?: string
    onChange(checked: boolean): void
  }
  export const Checkbox: FC<ToggleProps>
  export const Switch: FC<ToggleProps>

  /** The caller renders the panel of `value`, with the id `${id}-${value}-panel`. */
  export function SegmentedControl<Value extends string>(props: {
    id: string
    label: string
    value: Value
    options: { value: Value; label: string }[]
    onChange(value: Value): void
  }): ReactNode

  export const Menu: FC<{
    open: boolean
    anchor: ReactNode
    items: { id: string; label: string }[]
    selectedId: string
    align: 'start' | 'end'
    portal: boolean
    autoFocus: boolean
    onSelect(id: string): void
    onClose(): void
  }>
  export const Modal: FC<{
    open: boolean
    title: string
    closeLabel: string
    tone?: 'warning'
    className?: string
    contentClassName?: string
    footer?: ReactNode
    children: ReactNode
    onClose(): void
  }>
  export const ImageLightbox: FC<{
    src: string
    alt: string
    labels: { dialog: string; close: string }
    onClose(): void
  }>

  export const SettingsForm: FC<{
    labels: Record<'unavailable' | 'readOnly' | 'saveFailed' | 'save' | 'saving', string>
    state: Record<'available' | 'writable' | 'dirty' | 'invalid' | 'saving' | 'failed', boolean>
    children: ReactNode
    onSave(): void
    onDiscard(): void
  }>
  export const SettingsValueField: FC<
    Record<'id' | 'label' | 'hint' | 'text' | 'placeholder', string> &
      Record<'overriddenLabel' | 'resetLabel' | 'invalidLabel', string> &
      Record<'overridden' | 'invalid' | 'disabled' | 'numeric', boolean> & {
        onEdit(text: string): void
        onReset(): void
      }
  >
}
