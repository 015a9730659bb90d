# cmake -DSOURCES=<list file> -DOUT=<file.cpp> -P SourceDigest.cmake writes `tacit::source_digest()`.
file(STRINGS "${SOURCES}" sources ENCODING UTF-8)
set(digests "")
foreach(source IN LISTS sources)
  file(SHA256 "${source}" digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
file(WRITE "${OUT}" "#include \"evaluate/store/key.h\"\nstd::string_view tacit::source_digest() { return \"${digest}\"; }\n")
