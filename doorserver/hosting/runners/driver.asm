; The resident driver that every DOS door runs under. It connects COM1, provides a FOSSIL
; (fossil.asm), signals carrier loss, answers as SHARE, and halts the CPU while the door is idle.
; To assemble, in this directory: nasm -o driver.com driver.asm
;
; DRIVER      installs everything.
; DRIVER /N   installs everything except the FOSSIL, so that another one can be loaded.
; DRIVER /W   only waits for the UART's last bytes to be sent.
;
; The UART is polled and its interrupt stays masked, so a door can still drive it directly.

        cpu     186
        org     100h

DATA_PORT               equ     3F8h
INTERRUPT_ENABLE_PORT   equ     DATA_PORT + 1
LINE_CONTROL_PORT       equ     DATA_PORT + 3
MODEM_CONTROL_PORT      equ     DATA_PORT + 4
LINE_STATUS_PORT        equ     DATA_PORT + 5
MODEM_STATUS_PORT       equ     DATA_PORT + 6
PIC_COMMAND_PORT        equ     20h
PIC_MASK_PORT           equ     21h

RECEIVE_INTERRUPT       equ     01h     ; in the interrupt enable register
DTR                     equ     01h     ; in the modem control register
RTS                     equ     02h
OUT2                    equ     08h
LOOPBACK                equ     10h
DATA_READY              equ     01h     ; in the line status register
HOLDING_REGISTER_EMPTY  equ     20h
TRANSMITTER_EMPTY       equ     40h
DSR                     equ     20h     ; in the modem status register
UART_IRQ_MASK           equ     10h
UART_VECTOR             equ     0Ch
END_OF_INTERRUPT        equ     20h

BIOS_DATA_SEGMENT       equ     40h
BIOS_CURSOR_POSITION    equ     50h
BIOS_TICK_COUNT         equ     6Ch
OPTION_LETTER           equ     83h     ; in the PSP's command line, after " /"
ACCESS_DENIED           equ     5       ; a DOS error code

TICKS_PER_SECOND        equ     18
HANG_UP_TICKS           equ     2 * TICKS_PER_SECOND    ; DTR low for this long is a hang-up
HANG_UP_GRACE_TICKS     equ     10 * TICKS_PER_SECOND   ; from that hang-up to power-off
WATCHDOG_GRACE_TICKS    equ     2 * TICKS_PER_SECOND    ; from carrier loss to power-off
IDLE_TICKS              equ     3       ; a door is idle after this long without I/O
POLLS_PER_HALT          equ     6       ; lets an idle door's loop advance between two halts
UART_POLL_TICKS         equ     6       ; see halt_if_polling_uart

        jmp     start

previous_timer_handler:     dd  0
previous_keyboard_handler:  dd  0
previous_dos_handler:       dd  0
previous_multiplex_handler: dd  0
is_carrier_lost:            db  0
dtr_low_ticks:              db  0
ticks_until_power_off:      db  0       ; 0 if no power-off is scheduled
ticks_until_idle:           db  IDLE_TICKS
polls_until_halt:           db  POLLS_PER_HALT
uart_poll_ticks:            db  0
is_halted_in_timer:         db  0
last_cursor_position:       dw  0

%macro record_activity 0
        mov     byte [cs:ticks_until_idle], IDLE_TICKS
%endmacro

%include "fossil.asm"

; The carrier

handle_timer_tick:
        pushf
        call    far [cs:previous_timer_handler]
        pusha
        push    ds
        push    es
        push    cs
        pop     ds
        cmp     byte [ticks_until_idle], 0
        je      .check_power_off
        dec     byte [ticks_until_idle]
.check_power_off:
        cmp     byte [ticks_until_power_off], 0
        je      .check_carrier
        dec     byte [ticks_until_power_off]
        jz      power_off
.check_carrier:
        call    update_carrier
        call    call_tick_routines
        mov     bp, sp
        call    halt_if_polling_uart
        pop     es
        pop     ds
        popa
        iret

; Drop the carrier if the server has disconnected, or if DTR has been low for HANG_UP_TICKS.
update_carrier:
        cmp     byte [is_carrier_lost], 0
        jne     hold_carrier_low
        mov     dx, MODEM_CONTROL_PORT
        in      al, dx
        test    al, LOOPBACK
        jnz     .done                   ; the door is testing the UART
        test    al, DTR
        jz      .count_dtr_low
        mov     byte [dtr_low_ticks], 0
.check_connection:
        mov     dx, MODEM_STATUS_PORT
        in      al, dx
        test    al, DSR
        jz      .drop_carrier
.done:  ret
.count_dtr_low:
        inc     byte [dtr_low_ticks]
        cmp     byte [dtr_low_ticks], HANG_UP_TICKS
        jb      .check_connection
        mov     byte [ticks_until_power_off], HANG_UP_GRACE_TICKS
.drop_carrier:
        mov     byte [is_carrier_lost], 1
        mov     dx, MODEM_CONTROL_PORT  ; raise OUT2, so that its fall causes an interrupt
        mov     al, LOOPBACK | DTR | RTS | OUT2
        out     dx, al

; Make the UART report no carrier. DOSBox 0.74's null modem never drops it, but in loopback mode
; the carrier follows OUT2. OUT2 also gates the UART's interrupt, so call the door's handler here
; until its output has drained, and discard the looped-back bytes.
hold_carrier_low:
        cmp     byte [is_watchdog_enabled], 0
        je      .enter_loopback
        mov     byte [is_watchdog_enabled], 0
        mov     byte [ticks_until_power_off], WATCHDOG_GRACE_TICKS
.enter_loopback:
        mov     dx, MODEM_CONTROL_PORT
        mov     al, LOOPBACK | DTR | RTS
        out     dx, al
        mov     cx, 256
.drain: mov     dx, DATA_PORT
        in      al, dx
        in      al, PIC_MASK_PORT
        test    al, UART_IRQ_MASK
        jnz     .done
        int     UART_VECTOR
        mov     dx, LINE_STATUS_PORT
        in      al, dx
        test    al, TRANSMITTER_EMPTY
        jnz     .done
.wait:  in      al, dx
        test    al, TRANSMITTER_EMPTY
        jz      .wait
        loop    .drain
.done:  ret

; Exit the emulator. DOSBox-X does so on an APM power-off, and DOSBox 0.74 on a reboot.
power_off:
        mov     ax, 5301h               ; connect to APM
        xor     bx, bx
        int     15h
        mov     ax, 530Eh               ; select version 1.2
        xor     bx, bx
        mov     cx, 0102h
        int     15h
        mov     ax, 5307h               ; turn all devices off
        mov     bx, 1
        mov     cx, 3
        int     15h
        jmp     0FFFFh:0

; Idle detection

; Count a poll that found no input, and halt if the door is idle. Preserves all but the flags.
; A busy transmitter or a moved cursor shows the activity of a door that drives the UART itself.
count_empty_poll:
        push    ax
        push    dx
        push    ds
        push    BIOS_DATA_SEGMENT
        pop     ds
        mov     ax, [BIOS_CURSOR_POSITION]
        pop     ds
        cmp     ax, [cs:last_cursor_position]
        mov     [cs:last_cursor_position], ax
        jne     .active
        mov     dx, LINE_STATUS_PORT
        in      al, dx
        test    al, TRANSMITTER_EMPTY
        jz      .active
        cmp     byte [cs:ticks_until_idle], 0
        jne     .done
        dec     byte [cs:polls_until_halt]
        jnz     .done
        mov     byte [cs:polls_until_halt], POLLS_PER_HALT
        call    halt_until_interrupt
        jmp     .done
.active:
        record_activity
.done:  pop     dx
        pop     ax
        ret

; Detect a door that only polls the UART, and so calls nothing here: at UART_POLL_TICKS ticks in a
; row, the registers at BP have a status port in DX and the UART has nothing to do. Then halt for
; twice that many ticks, or until a byte arrives.
halt_if_polling_uart:
        cmp     byte [cs:is_halted_in_timer], 0
        jne     .done
        mov     ax, [bp + caller.dx]
        sub     ax, LINE_STATUS_PORT
        cmp     ax, MODEM_STATUS_PORT - LINE_STATUS_PORT
        ja      .not_polling
        call    is_uart_idle
        jnz     .not_polling
        cmp     byte [cs:uart_poll_ticks], UART_POLL_TICKS
        je      .halt
        inc     byte [cs:uart_poll_ticks]
        ret
.halt:  mov     byte [cs:is_halted_in_timer], 1
        mov     cx, 2 * UART_POLL_TICKS
.next:  call    halt_until_interrupt
        call    is_uart_idle
        loopz   .next
        mov     byte [cs:is_halted_in_timer], 0
        jz      .done
.not_polling:
        mov     byte [cs:uart_poll_ticks], 0
.done:  ret

; Set the zero flag if the UART has a carrier, no byte to send or read, and no interrupts enabled.
is_uart_idle:
        mov     dx, INTERRUPT_ENABLE_PORT
        in      al, dx
        or      al, [cs:is_carrier_lost]
        jnz     .done
        mov     dx, LINE_STATUS_PORT
        in      al, dx
        and     al, TRANSMITTER_EMPTY | DATA_READY
        cmp     al, TRANSMITTER_EMPTY
.done:  ret

; Halt until the next timer tick or received byte. Preserves all registers.
halt_until_interrupt:
        pushf
        push    ax
        push    dx
        push    ds
        cli
        push    0
        pop     ds
        mov     ax, cs
        cmp     ax, [UART_VECTOR * 4 + 2]
        jne     .halt_only              ; the door handles the UART's interrupt
        mov     dx, LINE_STATUS_PORT
        in      al, dx
        test    al, DATA_READY
        jnz     .halt_only              ; an unread byte would end the halt at once
        in      al, PIC_MASK_PORT
        push    ax
        and     al, ~UART_IRQ_MASK
        out     PIC_MASK_PORT, al
        mov     dx, INTERRUPT_ENABLE_PORT
        mov     al, RECEIVE_INTERRUPT
        out     dx, al
        sti
        hlt
        cli
        xor     al, al
        out     dx, al
        pop     ax
        out     PIC_MASK_PORT, al
        jmp     .done
.halt_only:
        sti
        hlt
.done:  pop     ds
        pop     dx
        pop     ax
        popf
        ret

; The interrupt only ends a halt. The byte stays in the UART.
handle_uart_interrupt:
        push    ax
        push    dx
        mov     dx, INTERRUPT_ENABLE_PORT
        xor     al, al
        out     dx, al
        mov     al, END_OF_INTERRUPT
        out     PIC_COMMAND_PORT, al
        pop     dx
        pop     ax
        record_activity
        iret

; INT 16h. Functions 01h and 11h poll the keyboard, and 00h and 10h wait for a key.
handle_keyboard_call:
        push    ax
        and     ah, ~10h
        cmp     ah, 1
        ja      .chain
        jb      .wait
        call    count_empty_poll
.chain: pop     ax
        jmp     far [cs:previous_keyboard_handler]
.wait:  mov     ah, 11h
        pushf
        call    far [cs:previous_keyboard_handler]
        jnz     .chain
        call    halt_until_interrupt
        jmp     .wait

; INT 28h
handle_dos_idle_call:
        call    count_empty_poll
        iret

; DOS services

; INT 2Fh
handle_multiplex_call:
        cmp     ax, 1000h               ; is SHARE installed?
        je      .report_share
        cmp     ax, 1680h               ; release the time slice
        je      .release_time_slice
        jmp     far [cs:previous_multiplex_handler]
.report_share:
        mov     al, 0FFh
        iret
.release_time_slice:
        call    count_empty_poll
        xor     al, al
        iret

; INT 21h
handle_dos_call:
        cmp     ah, 0Bh                 ; is a key ready?
        je      .poll
        cmp     ah, 2Ch                 ; get the time
        je      .poll
        cmp     ah, 5Ch
        je      .lock_record
        cmp     ah, 3Dh
        je      .open_file
        cmp     ah, 6Ch                 ; extended open
        je      .open_with_retry
        cmp     ah, 3Fh                 ; read
        je      .active
        cmp     ah, 40h                 ; write
        jne     .chain
.active:
        record_activity
.chain: jmp     far [cs:previous_dos_handler]
.poll:  call    count_empty_poll
        jmp     .chain

; Access mode 4 is read-only without updating the access date. DOSBox 0.74 rejects it.
.open_file:
        push    ax
        and     al, 7
        cmp     al, 4
        pop     ax
        jne     .open_with_retry
        and     al, ~7

; DOSBox-X reports "access denied" if its open fails and it then finds that the file exists, which
; also happens when another node creates the file in between. Doors exit on that error, so retry once.
.open_with_retry:
        push    ax
        pushf
        call    far [cs:previous_dos_handler]
        jnc     .discard_saved_ax
        cmp     ax, ACCESS_DENIED
        stc
        jne     .discard_saved_ax
        pop     ax
        jmp     .chain
.discard_saved_ax:
        inc     sp                      ; unlike ADD, INC preserves the carry flag
        inc     sp
        jmp     .return

; DOSBox 0.74 has no record locks and returns error 1, which doors take to mean that SHARE is
; missing. Report success instead. Any other result is passed on.
.lock_record:
        pushf
        call    far [cs:previous_dos_handler]
        jnc     .return
        cmp     ax, 1
        je      .return                 ; the comparison cleared the carry flag
        stc
.return:
        sti
        retf    2

resident_end:

; Installation

; Point interrupt %1 at the handler %2, and save the previous vector in %3 if it is given.
%macro hook_interrupt 2-3
%if %0 == 3
        mov     ax, 3500h + %1
        int     21h
        mov     [%3], bx
        mov     [%3 + 2], es
%endif
        mov     ax, 2500h + %1
        mov     dx, %2
        int     21h
%endmacro

start:
        cmp     byte [OPTION_LETTER], "W"
        je      wait_for_emulator       ; its RET exits the program

        mov     dx, LINE_CONTROL_PORT   ; 115,200 baud and 8 bits
        mov     al, 80h
        out     dx, al
        mov     dx, DATA_PORT
        mov     ax, 1
        out     dx, ax
        mov     dx, LINE_CONTROL_PORT
        mov     al, 3
        out     dx, al
        mov     dx, MODEM_CONTROL_PORT
        mov     al, DTR | RTS | OUT2
        out     dx, al
        call    wait_for_emulator       ; DOSBox 0.74 connects when it next samples DTR

        cmp     byte [OPTION_LETTER], "N"
        je      .hook_others
        hook_interrupt 14h, handle_fossil_call
.hook_others:
        hook_interrupt UART_VECTOR, handle_uart_interrupt
        hook_interrupt 08h, handle_timer_tick, previous_timer_handler
        hook_interrupt 16h, handle_keyboard_call, previous_keyboard_handler
        hook_interrupt 28h, handle_dos_idle_call
        hook_interrupt 2Fh, handle_multiplex_call, previous_multiplex_handler
        hook_interrupt 21h, handle_dos_call, previous_dos_handler
        mov     dx, resident_end
        int     27h                     ; stay resident

; Wait for two timer ticks, which is longer than the emulator's 50 ms between samples of the UART.
wait_for_emulator:
        push    BIOS_DATA_SEGMENT
        pop     es
        mov     cx, 2
        sti
.next:  mov     ax, [es:BIOS_TICK_COUNT]
.wait:  hlt
        cmp     ax, [es:BIOS_TICK_COUNT]
        je      .wait
        loop    .next
        ret
