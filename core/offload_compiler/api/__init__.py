"""What a kernel's author imports: the decorators, the types, the intrinsics and the math."""
