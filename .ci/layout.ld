SECTIONS {
  /* The kernel loads code in runs of pages. Setting aside what a stdio wrapper seldom runs keeps it
     out of that wrapper's memory. */
  .text.occasional : {
    *(.text.*rustls* .text.*webpki* .text.*4ring* .text.*ring..* .text.*ureq* .text.*4http* .text.*http..*)
    *(.text.*gimli* .text.*addr2line* .text.*miniz* .text.*demangle* .text.*backtrace_rs* .text.*libunwind*)
    *(.text.*gateway* .text.*4auth* .text.*auth..* .text.*remote* .text.*telemetry* .text.*6report* .text.*report..*)
    *(.text.*adopt* .text.*login* .text.*5serve* .text.*operate* .text.*3cli6policy* .text.*7reports*)
    *(.text.*yaml* .text.*jsonc* .text.*3sql* .text.*5shell* .text.*regex* .text.*6checks* .text.*sandbox*)
    *(.text.*timeline* .text.*6ledger6newest* .text.*6ledger6verify* .text.*6ledger4tail* .text.*6ledger6cursor*)
    *libring*:(.text .text.*)
  }

  /* A panic aborts, so nothing reads the tables for unwinding. The C runtime needs their two ends. */
  /DISCARD/ : { EXCLUDE_FILE(*crtbegin* *crtend*) *(.eh_frame .gcc_except_table .gcc_except_table.*) }
} INSERT AFTER .text;
