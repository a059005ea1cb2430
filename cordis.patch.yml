# The built-in backend's row stays on: it serves whenever attachment-native is not running.
- insert:
    - id: attachment-native
      name: dsh-attachment-native/plugin
    - id: attachment-native-fallback
      name: dsh-attachment-native/fallback
    - id: attachment-native-page
      name: dsh-attachment-native/page
