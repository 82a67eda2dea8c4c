# Writes OUTPUT, a C file that defines the string NAME as the content of the file SOURCE. Run with
# cmake -P.
file(READ ${SOURCE} bytes HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
file(WRITE ${OUTPUT} "const char ${NAME}[] = {${bytes} 0};\n")
