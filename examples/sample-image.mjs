/** A 2x2 blue PNG. */
export const samplePng = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEklEQVR4nGPQz9+un7+dAUIBACM6BVVXbA99AAAAAElFTkSuQmCC',
  'base64',
)
