"""The schemas of stored files, and their upgrades. They know no runtime type, so none can change them."""
