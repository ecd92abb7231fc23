AC_INIT([shop], [1])
AC_PROG_CC
AC_CHECK_PROG([DTRACE], [dtrace], [dtrace])
AS_IF([test -z "$DTRACE"], [AC_MSG_ERROR([dtrace is needed])])
dnl make reads this name before the plain Makefile.
AC_CONFIG_FILES([GNUmakefile:Makefile.in])
AC_OUTPUT
