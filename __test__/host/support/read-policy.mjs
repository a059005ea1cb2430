// A harness plugin that restricts `read_image` through each of the two policy extension points.

export const inject = ['tools']

const readsFile = ({ name, arguments: args }, path) => name === 'read_image' && args.file_path === path

export function apply(ctx) {
  ctx.on('tools/pre-execute', async (execution, next) =>
    readsFile(execution, 'hooked.heic') ? { kind: 'deny', reason: 'Denied by the hook' } : next(),
  )
  ctx.tools.guard((execution) => (readsFile(execution, 'guarded.heic') ? 'Denied by the guard' : undefined))
}
