"""What the toy drivers were asked to do, in order."""

log = []
