AC_INIT([shop], [1])
AC_PROG_CC
AC_CHECK_PROG([DTRACE], [dtrace], [dtrace])
AS_IF([test -z "$DTRACE"], [AC_MSG_ERROR([dtrace is needed])])
dnl Where -G works, probes need an object of their own. On macOS it fails.
AS_IF(["$DTRACE" -G -s "$srcdir/shop.d" -o conftest.o 2>/dev/null], [AC_MSG_ERROR([this example is for macOS])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
