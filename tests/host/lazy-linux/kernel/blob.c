#define BLOB "firmware/blob.bin"

asm(".pushsection .rodata; .incbin \"../" BLOB "\"; .popsection");
