/** The addon's default, which the command line only displays. */
export const DEFAULT_GC_AGE_DAYS = 35

export const HELP_TEXT = `Usage: dsh-attachments <command> [options]

Commands
  list              Show what is stored, by conversation
    --html FILE       Write a page of thumbnails instead
    --sort size|date  Show one list, largest or newest first
    --conversation ID, --unreferenced, --with-location, --older-than DAYS
                      Show only those
    --keep PATH       Also count the references in this file or directory
  doctor            Find the conversations that a missing or damaged object breaks
    --repair          Restore each object, or else mark it as unavailable
  erase ID...       Remove objects, and their other sizes, from every store for good
    --yes             Do not ask first
  gc                Plan to move objects that nothing refers to to the trash
    --apply           Execute the plan
    --older-than DAYS Since an object was last saved (default: ${DEFAULT_GC_AGE_DAYS})
    --keep PATH       Also keep what this file or directory refers to; may be repeated
    --empty-trash     Also delete what has been in the trash for 30 days
  stats             Count objects, caches, staging and the trash on this machine
  save FILE...      Store images and print their references; - reads standard input
    --normalize       Store each as one upright sRGB frame with no metadata
  get ID            Write an image's or a file's verified bytes to standard output
    -o, --output FILE Write them to FILE instead
  view ID|FILE      Write an image's tiles, frames or pages at full resolution
    -o, --output DIR  Where to write them (default: the current directory)
    --crop LEFT,TOP,WIDTH,HEIGHT  Write only this region
    --frame N         Tile or crop this frame or page, counted from 0
    --max-pixels N, --offset N, --limit N
                      The size of a view, the first view, and how many
  verify            Re-hash every object on this machine and list the damaged ones
    --bucket          Check the bucket instead
  push              Upload what the bucket lacks; safe to stop and run again

An ID may be shortened to any unique prefix of 8 digits or more.

Options
  --home DIR        The harness's home (default: $DSH_HOME, else ~/.dsh)
  --profile NAME    Take the objects' home and the bucket from this profile
  --s3 BUCKET[/PREFIX]  Keep the durable copy in this bucket
  --endpoint URL    The S3 server, if not AWS
  --region NAME     The bucket's region
  --addressing-style path|virtual|custom-domain
                    Where the bucket's name goes in a URL; nowhere with custom-domain
  --json            Print JSON
  -h, --help        Print this text
  --version         Print the version

Exit codes
  0    Done
  1    An image was refused, an object is missing or damaged, storage failed, or gc or erase refused
  2    The command line is wrong
  130  Interrupted

Only erase and gc --apply remove anything.`
