// The gallery's search box, order and filters.

import {
  Button,
  IconChevronDownOutlineRegular,
  IconRefreshOutlineRegular,
  IconSearchOutlineRegular,
  Input,
  Menu,
  Pill,
} from '@deepseek-ai/dsh-client-ui-primitives/client'
import { type ReactNode, useEffect, useEffectEvent, useState } from 'react'
import { useText } from './host.js'
import type { Filters } from './use-gallery.js'

const SEARCH_DELAY_MS = 200

interface ToolbarProps {
  filters: Filters
  summary: ReactNode
  /** Takes only what changed, since the delayed search may change the filters before the next render. */
  onChange(changes: Partial<Filters>): void
  onRefresh(): void
}

export function GalleryToolbar({ filters, summary, onChange, onRefresh }: ToolbarProps) {
  const text = useText()
  const [isMenuOpen, setIsMenuOpen] = useState(false)
  const [search, setSearch] = useState(filters.search)
  const applySearch = useEffectEvent(() => search !== filters.search && onChange({ search }))
  useEffect(() => {
    const timer = setTimeout(() => applySearch(), SEARCH_DELAY_MS)
    return () => clearTimeout(timer)
  }, [search])

  const renderFilter = (key: 'withLocation' | 'withoutConversation', label: string) => (
    <Pill
      className="dan-filter"
      active={filters[key]}
      aria-pressed={filters[key]}
      onClick={() => onChange({ [key]: !filters[key] })}
    >
      {label}
    </Pill>
  )
  const orderButton = (
    <Button
      variant="outline"
      size="sm"
      className="dan-control"
      title={text.sortBy}
      aria-haspopup="menu"
      aria-expanded={isMenuOpen}
      onClick={() => setIsMenuOpen(!isMenuOpen)}
    >
      {text.orders[filters.order]}
      <IconChevronDownOutlineRegular size={12} />
    </Button>
  )
  return (
    <>
      <div className="dan-toolbar">
        <Input
          className="dan-search"
          icon={<IconSearchOutlineRegular />}
          placeholder={text.search}
          aria-label={text.search}
          value={search}
          onChange={(event) => setSearch(event.target.value)}
        />
        <Menu
          portal
          autoFocus
          align="end"
          open={isMenuOpen}
          anchor={orderButton}
          items={Object.entries(text.orders).map(([id, label]) => ({ id, label }))}
          selectedId={filters.order}
          onClose={() => setIsMenuOpen(false)}
          onSelect={(order) => {
            setIsMenuOpen(false)
            onChange({ order: order as Filters['order'] })
          }}
        />
        <Button
          variant="outline"
          size="sm"
          className="dan-control"
          title={text.refresh}
          aria-label={text.refresh}
          icon={<IconRefreshOutlineRegular size={14} />}
          onClick={onRefresh}
        />
      </div>
      <div className="dan-row">
        <span className="dan-inline">
          {renderFilter('withLocation', text.hasLocation)}
          {renderFilter('withoutConversation', text.noConversation)}
        </span>
        <span className="dan-muted" role="status">
          {summary}
        </span>
      </div>
    </>
  )
}
