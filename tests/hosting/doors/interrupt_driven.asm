; A DOS door that drives COM1 by interrupts alone. It sends a greeting and waits for the modem status
; interrupt to report carrier loss. Then it sends the greeting again, waits until that has been
; sent, and creates SAVED.TXT unless it received a byte.
        org     100h
        mov     ax, 250Ch
        mov     dx, handle_uart_interrupt
        int     21h
        in      al, 21h
        and     al, ~10h
        out     21h, al
        call    send_greeting
wait_for_carrier_loss:
        test    byte [modem_status], 80h
        jnz     wait_for_carrier_loss
        call    send_greeting
        cmp     byte [received_count], 0
        jne     exit
        mov     dx, save_file_name
        xor     cx, cx
        mov     ah, 3Ch
        int     21h
exit:   mov     dx, 3F9h
        xor     al, al
        out     dx, al
        in      al, 21h
        or      al, 10h
        out     21h, al
        ret

send_greeting:
        mov     word [next_byte], greeting
        mov     dx, 3F9h                ; enabling the transmit interrupt raises it
        mov     al, 09h
        out     dx, al
        mov     al, 0Bh
        out     dx, al
.wait:  cmp     word [next_byte], greeting_end
        jb      .wait
        ret

handle_uart_interrupt:
        push    ax
        push    bx
        push    dx
.next:  mov     dx, 3FAh
        in      al, dx
        and     al, 7
        jz      .read_modem_status
        cmp     al, 4
        je      .receive
        cmp     al, 2
        jne     .done
        mov     bx, [cs:next_byte]
        cmp     bx, greeting_end
        je      .next
        mov     al, [cs:bx]
        mov     dx, 3F8h
        out     dx, al
        inc     word [cs:next_byte]
        jmp     .next
.receive:
        mov     dx, 3F8h
        in      al, dx
        inc     byte [cs:received_count]
        jmp     .next
.read_modem_status:
        mov     dx, 3FEh
        in      al, dx
        mov     [cs:modem_status], al
        jmp     .next
.done:  mov     al, 20h
        out     20h, al
        pop     dx
        pop     bx
        pop     ax
        iret

modem_status:   db      80h
received_count: db      0
next_byte:      dw      greeting_end
save_file_name: db      "SAVED.TXT", 0
greeting:       db      "A door that is driven by interrupts"
greeting_end:
