; The FOSSIL interface on INT 14h, revision 5, as FidoNet's FSC-0015 specifies. driver.asm includes
; this file. Every port number in DX means COM1, and the speed is locked.

FOSSIL_SIGNATURE        equ     1954h
FOSSIL_REVISION         equ     5
MAX_FUNCTION            equ     1Bh
QUEUE_BYTES             equ     1024    ; a power of two
MAX_TICK_ROUTINES       equ     4
FIRST_APPLICATION_CODE  equ     80h
APPLICATION_COUNT       equ     40h
CTRL_C                  equ     03h
CTRL_K                  equ     0Bh
XON                     equ     11h
XOFF                    equ     13h

OBEY_XOFF               equ     01h     ; in flow_control_flags
CHECK_CTRL_C            equ     01h     ; in control_flags
STOP_TRANSMITTER        equ     02h

; The caller's registers, relative to BP. A function returns a value by storing it here.
struc caller
    .es:    resw 1
    .ds:    resw 1
    .di:    resw 1
    .si:    resw 1
    .bp:    resw 1
    .sp:    resw 1
    .bx:    resw 1
    .dx:    resw 1
    .cx:    resw 1
    .ax:    resw 1
endstruc

struc queue
    .head:  resw 1                      ; the index of the oldest byte
    .count: resw 1
    .data:  resb QUEUE_BYTES
endstruc

input_queue:            times queue_size db 0
output_queue:           times queue_size db 0
tick_routines:          times MAX_TICK_ROUTINES dd 0
application_handlers:   times APPLICATION_COUNT dd 0
keyboard_break_counter: dd      0       ; the address of the caller's byte, or 0
flow_control_flags:     db      0
control_flags:          db      0
is_xoff_received:       db      0
is_ctrl_c_received:     db      0
is_watchdog_enabled:    db      0
driver_name:            db      "doorserver FOSSIL", 0

driver_info:
        dw      DRIVER_INFO_BYTES
        db      FOSSIL_REVISION
        db      1                       ; the driver's version
        dw      driver_name
.name_segment:  dw      0
        dw      QUEUE_BYTES
.input_free:    dw      0
        dw      QUEUE_BYTES
.output_free:   dw      0
        db      80, 25                  ; the screen's size
.line_settings: db      23h             ; 38,400 baud and 8N1, as the drop files state
DRIVER_INFO_BYTES       equ     $ - driver_info

function_table:
        dw      set_line_settings       ; 00h
        dw      transmit_with_wait
        dw      receive_with_wait
        dw      poll_status
        dw      initialize_driver       ; 04h
        dw      deinitialize_driver
        dw      set_dtr
        dw      get_timer_parameters
        dw      flush_output            ; 08h
        dw      purge_output
        dw      purge_input
        dw      transmit_without_wait
        dw      peek_input              ; 0Ch
        dw      peek_keyboard
        dw      read_keyboard
        dw      set_flow_control
        dw      set_control_flags       ; 10h
        dw      set_cursor_position
        dw      get_cursor_position
        dw      write_ansi_character
        dw      set_watchdog            ; 14h
        dw      write_bios_character
        dw      update_tick_routines
        dw      power_off
        dw      read_block              ; 18h
        dw      write_block
        dw      set_break
        dw      get_driver_info

; Programs detect a FOSSIL by the signature at offset 6 of the handler.
handle_fossil_call:
        jmp     short .dispatch
        times 4 db 0
        dw      FOSSIL_SIGNATURE
        db      MAX_FUNCTION
.dispatch:
        cmp     ah, FIRST_APPLICATION_CODE
        jae     call_application
        sti
        cld
        pusha
        push    ds
        push    es
        mov     bp, sp
        push    cs
        pop     ds
        mov     si, install_application
        cmp     ah, 7Eh
        je      .call
        mov     si, remove_application
        cmp     ah, 7Fh
        je      .call
        cmp     ah, MAX_FUNCTION
        ja      .done
        mov     bl, ah
        xor     bh, bh
        shl     bx, 1
        mov     si, [function_table + bx]
.call:  call    transfer_bytes
        call    si                      ; with the caller's AX, CX, DX, DI and ES
.done:  pop     es
        pop     ds
        popa
        iret

; Queues

; Append AL to the queue at BX, which must have room.
enqueue_byte:
        push    si
        mov     si, [bx + queue.head]
        add     si, [bx + queue.count]
        and     si, QUEUE_BYTES - 1
        mov     [bx + queue.data + si], al
        inc     word [bx + queue.count]
        pop     si
        record_activity
        ret

; Remove the oldest byte of the queue at BX, which must not be empty, and return it in AL.
dequeue_byte:
        push    si
        mov     si, [bx + queue.head]
        mov     al, [bx + queue.data + si]
        inc     si
        and     si, QUEUE_BYTES - 1
        mov     [bx + queue.head], si
        dec     word [bx + queue.count]
        pop     si
        ret

; Move received bytes to the input queue, and send the output queue unless output is stopped.
; Preserves all registers.
transfer_bytes:
        pusha
.next:  cmp     byte [is_carrier_lost], 0
        jne     .discard_output
        mov     dx, LINE_STATUS_PORT
        in      al, dx
        test    al, DATA_READY
        jz      .send
        cmp     word [input_queue + queue.count], QUEUE_BYTES
        je      .send
        mov     dx, DATA_PORT
        in      al, dx
        call    accept_byte
        jmp     .next
.send:  mov     bx, output_queue
        cmp     word [bx + queue.count], 0
        je      .done
        cmp     byte [is_xoff_received], 0
        jne     .done
        test    byte [control_flags], STOP_TRANSMITTER
        jnz     .done
        test    al, HOLDING_REGISTER_EMPTY
        jz      .next
        call    dequeue_byte
        mov     dx, DATA_PORT
        out     dx, al
        jmp     .next
.discard_output:
        call    purge_output
.done:  popa
        ret

; Queue the received byte in AL, unless it is a control character that the driver handles.
accept_byte:
        test    byte [flow_control_flags], OBEY_XOFF
        jz      .check_ctrl_c
        cmp     al, XON
        je      resume_output
        cmp     al, XOFF
        jne     .check_ctrl_c
        mov     byte [is_xoff_received], 1
        ret
.check_ctrl_c:
        test    byte [control_flags], CHECK_CTRL_C
        jz      .enqueue
        cmp     al, CTRL_C
        je      .record_ctrl_c
        cmp     al, CTRL_K
        jne     .enqueue
.record_ctrl_c:
        mov     byte [is_ctrl_c_received], 1
        ret
.enqueue:
        mov     bx, input_queue
        jmp     enqueue_byte

resume_output:
        mov     byte [is_xoff_received], 0
        ret

wait_and_transfer_bytes:
        call    halt_until_interrupt
        jmp     transfer_bytes

; The serial port

set_line_settings:
        mov     [driver_info.line_settings], al
        jmp     return_status

transmit_with_wait:
        mov     bx, output_queue
        cmp     word [bx + queue.count], QUEUE_BYTES
        jb      .enqueue
        call    wait_and_transfer_bytes
        jmp     transmit_with_wait
.enqueue:
        call    enqueue_byte
        call    transfer_bytes
        jmp     return_status

transmit_without_wait:
        mov     word [bp + caller.ax], 0
        mov     bx, output_queue
        cmp     word [bx + queue.count], QUEUE_BYTES
        je      .done
        call    enqueue_byte
        inc     word [bp + caller.ax]
.done:  jmp     transfer_bytes

receive_with_wait:
        mov     bx, input_queue
        cmp     word [bx + queue.count], 0
        jne     .dequeue
        call    wait_and_transfer_bytes
        jmp     receive_with_wait
.dequeue:
        call    dequeue_byte
        xor     ah, ah
        mov     [bp + caller.ax], ax
        ret

peek_input:
        cmp     word [input_queue + queue.count], 0
        je      return_no_input
        mov     bx, [input_queue + queue.head]
        mov     al, [input_queue + queue.data + bx]
        xor     ah, ah
        mov     [bp + caller.ax], ax
        ret

return_no_input:
        mov     word [bp + caller.ax], 0FFFFh
        jmp     count_empty_poll

; A door that is waiting only for a timer may leave input queued, so every status poll counts.
poll_status:
        call    count_empty_poll
        call    transfer_bytes
return_status:
        mov     ax, 0008h               ; bit 3 is always set
        cmp     byte [is_carrier_lost], 0
        jne     .check_input
        or      al, 0B0h                ; carrier, DSR and CTS
.check_input:
        cmp     word [input_queue + queue.count], 0
        je      .check_output
        or      ah, DATA_READY
.check_output:
        cmp     word [output_queue + queue.count], QUEUE_BYTES
        je      .done
        or      ah, HOLDING_REGISTER_EMPTY
        cmp     word [output_queue + queue.count], 0
        jne     .done
        or      ah, TRANSMITTER_EMPTY
.done:  mov     [bp + caller.ax], ax
        ret

initialize_driver:
        mov     word [keyboard_break_counter + 2], 0
        cmp     word [bp + caller.bx], 4F50h
        jne     .initialize_port
        mov     [keyboard_break_counter], cx
        mov     [keyboard_break_counter + 2], es
.initialize_port:
        mov     word [bp + caller.ax], FOSSIL_SIGNATURE
        mov     word [bp + caller.bx], FOSSIL_REVISION << 8 | MAX_FUNCTION
        cmp     dx, 00FFh               ; only the keyboard and the screen
        je      .done
        call    purge_input
        call    purge_output
        call    reset_flags
        mov     al, 1
        jmp     set_dtr
.done:  ret

deinitialize_driver:
        mov     word [keyboard_break_counter + 2], 0
        cmp     dx, 00FFh
        je      .done
        call    reset_flags
        jmp     transfer_bytes
.done:  ret

reset_flags:
        mov     byte [flow_control_flags], 0
        mov     byte [control_flags], 0
        mov     byte [is_ctrl_c_received], 0
        jmp     resume_output

set_dtr:
        cli
        cmp     byte [is_carrier_lost], 0
        jne     .done
        test    al, al
        mov     al, RTS | OUT2
        jz      .write
        or      al, DTR
.write: mov     dx, MODEM_CONTROL_PORT
        out     dx, al
.done:  sti
        ret

flush_output:
        cmp     word [output_queue + queue.count], 0
        je      .done
        call    wait_and_transfer_bytes
        jmp     flush_output
.done:  ret

purge_output:
        mov     word [output_queue + queue.count], 0
        ret

purge_input:
        mov     word [input_queue + queue.count], 0
        ret

; Only XOFF from the caller needs handling. TCP already stops a caller who sends too much.
set_flow_control:
        mov     [flow_control_flags], al
        test    al, OBEY_XOFF
        jnz     .done
        call    resume_output
.done:  jmp     transfer_bytes

set_control_flags:
        mov     [control_flags], al
        xor     ax, ax
        xchg    al, [is_ctrl_c_received]
        mov     [bp + caller.ax], ax
        jmp     transfer_bytes

read_block:
        mov     word [bp + caller.ax], 0
        mov     bx, input_queue
        cmp     word [bx + queue.count], 0
        je      count_empty_poll
        jcxz    .done
.next:  call    dequeue_byte
        stosb
        inc     word [bp + caller.ax]
        cmp     word [bx + queue.count], 0
        loopne  .next
.done:  ret

write_block:
        mov     word [bp + caller.ax], 0
        mov     bx, output_queue
        jcxz    .done
.next:  cmp     word [bx + queue.count], QUEUE_BYTES
        je      .done
        mov     al, [es:di]
        inc     di
        call    enqueue_byte
        call    transfer_bytes
        inc     word [bp + caller.ax]
        loop    .next
.done:  ret

; A TCP connection has no break signal, so only the other effect remains: it cancels an XOFF.
set_break:
        call    resume_output
        jmp     transfer_bytes

set_watchdog:
        mov     [is_watchdog_enabled], al
        ret

get_driver_info:
        mov     [driver_info.name_segment], cs
        mov     ax, QUEUE_BYTES
        sub     ax, [input_queue + queue.count]
        mov     [driver_info.input_free], ax
        mov     ax, QUEUE_BYTES
        sub     ax, [output_queue + queue.count]
        mov     [driver_info.output_free], ax
        cmp     cx, DRIVER_INFO_BYTES
        jbe     .copy
        mov     cx, DRIVER_INFO_BYTES
.copy:  mov     [bp + caller.ax], cx
        mov     si, driver_info
        rep movsb
        jmp     count_empty_poll

; The local keyboard and screen

peek_keyboard:
        mov     ah, 1
        int     16h
        jnz     .done
        mov     ax, 0FFFFh
.done:  mov     [bp + caller.ax], ax
        ret

read_keyboard:
        xor     ah, ah
        int     16h
        mov     [bp + caller.ax], ax
        cmp     al, CTRL_C
        jne     .done
        cmp     word [keyboard_break_counter + 2], 0
        je      .done
        les     bx, [keyboard_break_counter]
        inc     byte [es:bx]
.done:  ret

set_cursor_position:
        mov     ah, 2
        xor     bh, bh
        int     10h
        ret

get_cursor_position:
        mov     ah, 3
        xor     bh, bh
        int     10h
        mov     [bp + caller.dx], dx
        ret

write_ansi_character:
        mov     dl, al
        mov     ah, 2
        int     21h
        ret

write_bios_character:
        mov     ah, 0Eh
        mov     bx, 7
        int     10h
        ret

; The timer

get_timer_parameters:
        mov     word [bp + caller.ax], TICKS_PER_SECOND << 8 | 1Ch
        mov     word [bp + caller.dx], 55       ; milliseconds in a tick
        ret

; Add the routine at ES:DX if AL is 1, and delete it if AL is 0. Both replace one table entry:
; SI:DI is the entry to find, and CX:DX its new value.
update_tick_routines:
        mov     word [bp + caller.ax], 0FFFFh
        mov     cx, es
        xor     si, si
        xor     di, di
        test    al, al
        jnz     .search
        xchg    si, cx
        xchg    di, dx
.search:
        mov     bx, tick_routines
.next:  cmp     [bx], di
        jne     .skip
        cmp     [bx + 2], si
        je      .replace
.skip:  add     bx, 4
        cmp     bx, tick_routines + 4 * MAX_TICK_ROUTINES
        jb      .next
        ret
.replace:
        cli
        mov     [bx], dx
        mov     [bx + 2], cx
        sti
        mov     word [bp + caller.ax], 0
        ret

call_tick_routines:
        mov     bx, tick_routines
.next:  cmp     word [cs:bx + 2], 0
        je      .skip
        push    bx
        call    far [cs:bx]
        pop     bx
.skip:  add     bx, 4
        cmp     bx, tick_routines + 4 * MAX_TICK_ROUTINES
        jb      .next
        ret

; External applications, which handle functions 80h to BFh

; Return in BX the table entry of the application code in AL. Set the carry flag if it is valid.
find_application:
        mov     bl, al
        sub     bl, FIRST_APPLICATION_CODE
        xor     bh, bh
        shl     bx, 2
        add     bx, application_handlers
        cmp     bx, application_handlers + 4 * APPLICATION_COUNT
        ret

; Store the result of a failed 7Eh or 7Fh call for the code in AL, and continue as above.
begin_application_update:
        mov     word [bp + caller.ax], FOSSIL_SIGNATURE
        xor     ah, ah
        mov     [bp + caller.bx], ax
        jmp     find_application

install_application:
        call    begin_application_update
        jnc     .done
        cmp     word [bx + 2], 0
        jne     .done
        mov     [bx], dx
        mov     [bx + 2], es
        inc     byte [bp + caller.bx + 1]
.done:  ret

remove_application:
        call    begin_application_update
        jnc     .done
        mov     ax, es
        cmp     [bx + 2], ax
        jne     .done
        cmp     [bx], dx
        jne     .done
        mov     word [bx + 2], 0
        inc     byte [bp + caller.bx + 1]
.done:  ret

; Make a far call, with the caller's registers, to the application whose code is in AH.
call_application:
        push    bx
        xchg    al, ah
        call    find_application
        xchg    al, ah
        jnc     .not_installed
        cmp     word [cs:bx + 2], 0
        je      .not_installed
        push    word [cs:bx]
        pop     word [cs:.handler]
        push    word [cs:bx + 2]
        pop     word [cs:.handler + 2]
        pop     bx
        call    far [cs:.handler]
        iret
.not_installed:
        pop     bx
        iret
.handler:
        dd      0
